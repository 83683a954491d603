#include "data/dataset.h"

#include <algorithm>

#include "core/errors.h"
#include "core/progress.h"
#include "data/row_shard.h"
#include "data/token_shard.h"

namespace bert {

namespace {

std::string tokenizer_remedy(const Shard& shard) {
  const Path own = shard.path.parent_path() / kTokenizerFolder;
  return fmt::format("Set tokenizer to {}", is_folder(own) ? own.string() : "the one that made it");
}

void require_same_tokenizer(const Shard& shard, const TokenizerFiles& tokenizer) {
  const TokenizerStamp stamp = stamp_of(tokenizer);
  if (shard.header.stamp.fingerprint != stamp.fingerprint) {
    reject("{} was made with another vocabulary than {}. {}, or run bert_data encode again", shard.path.string(),
           tokenizer.path.string(), tokenizer_remedy(shard));
  }
  if (shard.header.stamp.rules != stamp.rules) {
    reject("{} was made from text that was {}, but {} says {}. {}, or run bert_data encode again", shard.path.string(),
           shard.header.stamp.rules, tokenizer.path.string(), stamp.rules, tokenizer_remedy(shard));
  }
}

}  // namespace

void Dataset::require_drawable(const Shard& shard, const Sampling& sampling) const {
  const std::string path = shard.path.string();
  if (sampling.tokenizer == nullptr) {
    reject("{} is masked as it is read, which takes a tokenizer. {}", path, tokenizer_remedy(shard));
  }
  if (shard.header.layout == ShardLayout::unmasked && drawing_.task != SentenceTask::none) {
    reject("{} holds single segments with no labels. Set the phase's sentence_task to none", path);
  }
  if (shard.header.layout != ShardLayout::tokens) return;
  const std::string tokenizer = sampling.tokenizer->path.string();
  const SequenceTemplate& sequence_template = sampling.tokenizer->vocabulary.sequence_template;
  if (const int64_t least = shortest_sequence(drawing_.task, sequence_template); limits_.length < least) {
    reject("sequence_length is {}, which leaves no room for the text of {}. Raise it to at least {}", limits_.length,
           path, least);
  }
  if (drawing_.full_sentences && !separator_of(sequence_template)) {
    reject(
        "{} ends a sequence with no special token, and full_sentences puts that token between documents. Set the "
        "phase's full_sentences to false",
        tokenizer);
  }
  if (const int64_t types = sequence_template.type_count(form_of(drawing_.task));
      types > 1 && limits_.type_vocab_size < types) {
    reject("pairs from {} need a type_vocab_size of {}. Raise it, or set the phase's sentence_task to none", path,
           types);
  }
}

Dataset::Dataset(std::vector<Shard> shards, const RowLimits& limits, const Sampling& sampling)
    : shards_(std::move(shards)),
      limits_(limits),
      drawing_{limits.sentence_task ? sampling.task : SentenceTask::none, limits.length, sampling.full_sentences,
               sampling.whole_documents} {
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    const ShardHeader& header = shards_[shard].header;
    const bool is_text = header.layout == ShardLayout::tokens;
    if (drawing_.full_sentences && !is_text) {
      reject(
          "{} holds finished rows, and full_sentences fills rows from documents. Set the phase's full_sentences to "
          "false, or use shards from bert_data encode",
          shards_[shard].path.string());
    }
    if (sampling.tokenizer != nullptr && (is_text || !header.stamp.fingerprint.empty())) {
      require_same_tokenizer(shards_[shard], *sampling.tokenizer);
    }
    if (!is_premasked(header.layout)) {
      require_drawable(shards_[shard], sampling);
      if (!mask_rules_) mask_rules_.emplace(*sampling.tokenizer, sampling.masking, sampling.mask_shares);
    }
    BlockCounts before;
    for (const BlockCounts& counts : header.blocks) {
      const int64_t samples =
          is_text ? samples_in(counts, drawing_, sampling.tokenizer->vocabulary.sequence_template) : counts.sequences;
      blocks_.push_back({shard, before, counts, samples});
      rows_ += blocks_.back().samples;
      before += counts;
    }
    if (is_text) text_ += before;
  }
}

std::vector<int64_t> Dataset::block_sizes() const {
  std::vector<int64_t> sizes(blocks_.size());
  std::ranges::transform(blocks_, sizes.begin(), &Block::samples);
  return sizes;
}

Samples Dataset::read_block(int64_t block, uint64_t epoch_key) const {
  progress::tick();
  const auto& [shard, before, counts, size] = blocks_.at(block);
  const auto& [path, header] = shards_[shard];
  const auto refuse_change = [&path = path] {
    reject("{} has changed since the run started. Put the original back", path.string());
  };
  // A packed shard's header takes a pass over all its rows, so there the file's size and the block's stand in for it.
  const bool is_packed = header.layout == ShardLayout::packed;
  if (is_packed ? InputFile(path).size() != header.file_bytes : read_shard_header(path, limits_) != header) {
    refuse_change();
  }
  const Hdf5File file(path);
  const RowRange rows{file, header.layout, before.rows, counts.rows};
  if (!mask_rules_ || is_premasked(header.layout)) {
    Samples samples = read_premasked_rows(rows, limits_);
    if (samples.size() != size) refuse_change();
    return samples;
  }
  // The sample order uses the epoch key's first children, so a far one gives independent numbers.
  const uint64_t key = child_key(child_key(epoch_key, uint64_t{1} << 62), block);
  RowLimits limits = limits_;
  limits.vocab_size = std::ssize(mask_rules_->roles);
  if (header.layout == ShardLayout::tokens) {
    return draw_samples(read_token_block(file, before, counts, limits.vocab_size), drawing_, *mask_rules_, key);
  }
  Masker masker(*mask_rules_, key);
  return read_unmasked_rows(rows, limits, &masker);
}

std::string Dataset::describe_size() const {
  if (!has_gaps()) return fmt::format("{} sequences", rows_);
  int64_t finished = 0;
  for (const Block& block : blocks_) finished += block.counts.tokens == 0 ? block.samples : 0;
  return fmt::format("{} whole documents{}", text_.rows,
                     finished > 0 ? fmt::format(" and {} sequences", finished) : "");
}

const Shard* Dataset::find_shard(bool (*holds)(ShardLayout)) const {
  const auto found = std::ranges::find_if(shards_, [&](const Shard& shard) { return holds(shard.header.layout); });
  return found == shards_.end() ? nullptr : &*found;
}

int64_t Dataset::max_length() const {
  int64_t length = 0;
  for (const Shard& shard : shards_)
    length = std::max(length, shard.header.width > 0 ? shard.header.width : limits_.length);
  return std::min(length, limits_.length);
}

int64_t Dataset::max_predictions() const {
  const int64_t length = max_length();
  int64_t predictions = 0;
  for (const auto& [path, header] : shards_) {
    predictions =
        std::max(predictions, header.layout == ShardLayout::padded ? header.predictions
                              : is_premasked(header.layout)        ? limits_.ragged_predictions()
                                                                   : Masker::predictions(length, mask_rules_->shares));
  }
  return std::min(predictions, length);
}

std::string Dataset::fingerprint() const {
  std::string listing;
  for (const auto& [path, header] : shards_) {
    listing += fmt::format("{}/{}/{}/", path.filename().string(), header.file_bytes, header.total().sequences);
  }
  std::string text = fmt::format("{} files, {} rows, {}", shards_.size(), rows(), checksum_of(listing));
  if (!mask_rules_) return text;
  return fmt::format(
      "{}, sentence_task {}, masking {}{}", text, kSentenceTaskNames.at(static_cast<size_t>(drawing_.task)),
      kMaskingNames.at(static_cast<size_t>(mask_rules_->masking)), has_gaps() ? ", whole_documents" : "");
}

std::vector<int64_t> Dataset::blocks_to_check() const {
  std::vector<int64_t> chosen;
  for (int64_t index = 0; index < std::ssize(blocks_); ++index) {
    const Block& block = blocks_[index];
    const bool too_wide = shards_[block.shard].header.width > limits_.length;
    if (index == 0 || (block.before.rows == 0 && too_wide)) chosen.push_back(index);
  }
  return chosen;
}

}  // namespace bert
