#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/standard_streams.h"
#include "core/text.h"
#include "corpus/commands.h"
#include "corpus/sample_statistics.h"
#include "corpus/team.h"
#include "corpus/text_quality.h"
#include "data/pairing.h"
#include "data/row_datasets.h"
#include "data/row_shard.h"
#include "data/shard_paths.h"
#include "data/token_shard.h"
#include "data/whole_documents.h"
#include "tokenizer/tokenizer.h"

namespace bert {
namespace {

constexpr size_t kQuickBlocks = 32;
constexpr size_t kDrawnBlocks = 64;
constexpr size_t kShownSamples = 3;
constexpr size_t kShownTokens = 128;
constexpr size_t kShownFaults = 20;

// Runs `work`, and notes the bad input that it meets.
void note_fault(std::vector<std::string>& faults, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.status() != ExitStatus::bad_input) throw;
    faults.emplace_back(error.what());
  }
}

// One that the user has given, and that must not pass without effect. Null if there is none.
const char* option_that_draws(const InspectOptions& options) {
  const MaskShares usual;
  if (options.drawing.full_sentences) return "--full-sentences";
  if (options.drawing.whole_documents) return "--whole-documents";
  if (options.mask_shares.predicted != usual.predicted) return "--mlm-probability";
  if (options.mask_shares.masked != usual.masked) return "--mask-replace-prob";
  return options.mask_shares.random != usual.random ? "--random-replace-prob" : nullptr;
}

// The shards of one layout.
class Survey {
 public:
  Survey(std::vector<Shard> shards, const RowLimits& limits, const Tokenizer* tokenizer, const InspectOptions& options)
      : shards_(std::move(shards)),
        layout_(shards_[0].header.layout),
        limits_(limits),
        tokenizer_(tokenizer),
        options_(options),
        quality_(tokenizer != nullptr ? std::optional(tokenizer->unk_id()) : std::nullopt, 1 << 22) {
    if (tokenizer != nullptr && layout_ == ShardLayout::tokens) {
      mask_rules_ = std::make_unique<MaskRules>(tokenizer->files(), options.masking, options.mask_shares);
      const int64_t least = shortest_sequence(options.drawing.task, tokenizer->sequence_template());
      if (options.drawing.length < least) reject("--sequence-length leaves no room for text. Raise it to {}", least);
      if (options.drawing.full_sentences && !separator_of(tokenizer->sequence_template())) {
        reject("--full-sentences puts the token that ends a sequence between documents, and {} has none. Leave it out",
               tokenizer->files().path.string());
      }
    } else if (const char* option = option_that_draws(options)) {
      reject("{} needs token shards and their tokenizer, but {} {}", option, shards_[0].path.string(),
             layout_ == ShardLayout::tokens ? "has no tokenizer beside it. Give --tokenizer"
                                            : "holds finished rows. Leave it out");
    }
    for (const Shard& shard : shards_) blocks_ += shard.header.blocks.size();
  }

  void read(const World& world, std::vector<std::string>& faults) {
    run_team(world, 1, "reading", static_cast<int64_t>(blocks_), [&](Worker& worker) {
      size_t index = 0;
      for (const Shard& shard : shards_) {
        BlockCounts before;
        for (const BlockCounts& counts : shard.header.blocks) {
          const bool is_spot_checked = index++ * kQuickBlocks % blocks_ < kQuickBlocks;
          if (is_spot_checked || !options_.is_quick) {
            note_fault(faults, [&] { read_block(shard.path, before, counts, is_spot_checked ? index : 0); });
          }
          before += counts;
          worker.count_done(1);
        }
      }
    });
  }

  void print() const {
    BlockCounts total;
    int64_t bytes = 0;
    for (const Shard& shard : shards_) {
      total += shard.header.total();
      bytes += shard.header.file_bytes;
    }
    print_text(fmt::format("layout: {}\nfiles: {}, {}\n", name_of(layout_), shards_.size(), format_bytes(bytes)));
    const bool is_text = layout_ == ShardLayout::tokens;
    if (is_text) {
      const TokenizerStamp& stamp = shards_[0].header.stamp;
      print_text(fmt::format("format version: {}\ntokenizer: {}; {}\n", kTokenShardVersion,
                             printable(stamp.fingerprint), printable(stamp.rules)));
      print_text(fmt::format("documents: {}, of which {} have one sentence\nsentences: {}\ntokens: {}\n", total.rows,
                             total.one_sentence_documents, total.sequences, total.tokens));
      print_text(fmt::format("document lengths: {}sentence lengths: {}", document_lengths_.render(),
                             sentence_lengths_.render()));
    } else {
      print_text(fmt::format("rows: {}\nsequences: {}\n", total.rows, total.sequences));
    }
    const char* units = is_text ? "sentences" : "sequences";
    print_text(fmt::format("[UNK]: {}\nduplicates: {:.1f}% of the {}\n",
                           tokenizer_ != nullptr ? fmt::format("{:.2f}% of the tokens", 100 * quality_.unknown_share())
                                                 : "not known without --tokenizer",
                           100 * quality_.duplicate_share(), units));
    if (mask_rules_ && options_.drawing.whole_documents) {
      print_text(fmt::format("sequences: {} {} at sequence_length {}\n", document_rows_,
                             options_.is_quick ? "in the blocks read" : "an epoch", options_.drawing.length));
    } else if (mask_rules_) {
      int64_t samples = 0;
      for (const Shard& shard : shards_) {
        for (const BlockCounts& block : shard.header.blocks)
          samples += samples_in(block, options_.drawing, mask_rules_->sequence_template);
      }
      print_text(fmt::format("sequences: {} an epoch at sequence_length {}\n", samples, options_.drawing.length));
    }
    if (mask_rules_ || !is_text) {
      const bool is_labelled =
          is_text ? options_.drawing.task != SentenceTask::none : has_labels(layout_) && limits_.sentence_task;
      print_text(
          statistics_.render(tokenizer_ != nullptr ? std::optional(tokenizer_->mask_id()) : std::nullopt, is_labelled));
    }
    for (const std::string& sample : shown_) print_text(fmt::format("sample: {}\n", printable(sample)));
    quality_.warn(units);
  }

 private:
  // Sequences are drawn from a block of tokens only if it has a `key`.
  void read_block(const Path& path, const BlockCounts& before, const BlockCounts& counts, uint64_t key) {
    const Hdf5File file(path);
    if (layout_ == ShardLayout::tokens)
      return add_text(read_token_block(file, before, counts, limits_.vocab_size), key);
    const RowRange rows{file, layout_, before.rows, counts.rows};
    const Samples samples =
        is_premasked(layout_) ? read_premasked_rows(rows, limits_) : read_unmasked_rows(rows, limits_, nullptr);
    add_samples(samples);
    std::vector<int32_t> tokens;
    for (int64_t i = 0; i < samples.size(); ++i) {
      const Sample sample = samples[i];
      tokens.assign(sample.tokens().begin(), sample.tokens().end());
      for (int32_t j = 0; j < sample.masked_count(); ++j) tokens[sample.masked_positions()[j]] = sample.masked_ids()[j];
      quality_.add_tokens(tokens);
      quality_.add_unit(tokens);
    }
  }

  void add_text(const TokenBlock& block, uint64_t key) {
    quality_.add_tokens(block.tokens);
    for (int32_t i = 0; i < block.sentences(); ++i) {
      quality_.add_unit(block.tokens_of(i, i + 1));
      sentence_lengths_.add(std::ssize(block.tokens_of(i, i + 1)));
    }
    for (int32_t i = 0; i < block.documents(); ++i) {
      const auto tokens = block.tokens_of(block.document_offsets[i], block.document_offsets[i + 1]);
      document_lengths_.add(std::ssize(tokens));
      if (!mask_rules_) show(tokens);
    }
    if (mask_rules_ && options_.drawing.whole_documents) {
      document_rows_ += std::ssize(document_rows(block, room_in(options_.drawing, mask_rules_->sequence_template)));
    }
    if (!mask_rules_ || key == 0) return;
    // One epoch of little text would give figures that owe much to chance.
    for (size_t epoch = 0; epoch * blocks_ < kDrawnBlocks; ++epoch) {
      add_samples(draw_samples(block, options_.drawing, *mask_rules_, child_key(key, epoch)));
    }
  }

  void add_samples(const Samples& samples) {
    for (int64_t i = 0; i < samples.size(); ++i) {
      statistics_.add(samples[i]);
      show(samples[i].tokens());
    }
  }

  void show(std::span<const int32_t> tokens) {
    if (shown_.size() == kShownSamples) return;
    const auto first = tokens.first(std::min(tokens.size(), kShownTokens));
    shown_.push_back((tokenizer_ != nullptr ? tokenizer_->decode(first) : fmt::format("{}", fmt::join(first, " "))) +
                     (first.size() < tokens.size() ? " ..." : ""));
  }

  std::vector<Shard> shards_;
  ShardLayout layout_;
  RowLimits limits_;
  const Tokenizer* tokenizer_;
  const InspectOptions& options_;
  std::unique_ptr<MaskRules> mask_rules_;
  size_t blocks_ = 0;
  int64_t document_rows_ = 0;
  TextQuality quality_;
  Histogram document_lengths_;
  Histogram sentence_lengths_;
  SampleStatistics statistics_;
  std::vector<std::string> shown_;
};

}  // namespace

void run_inspect(const World& world, TokenizerChoice choice, const InspectOptions& options) {
  const std::vector<Path> paths = find_shards({{options.path}, DataSource::Use::inspection, "PATH"});
  const Path beside = paths[0].parent_path() / kTokenizerFolder;
  if (choice.path.empty() && TokenizerFiles::exists_in(beside)) choice.path = beside;
  std::unique_ptr<const Tokenizer> tokenizer;
  if (!choice.path.empty()) {
    TokenizerFiles files = choice.load();
    files.vocabulary.obstacle.clear();  // ids are only decoded here
    tokenizer = std::make_unique<const Tokenizer>(std::move(files));
  }
  RowLimits limits{
      .vocab_size = tokenizer ? tokenizer->size() : int64_t{1} << 31, .type_vocab_size = 256, .length = 1 << 20};

  std::vector<std::string> faults;
  std::map<ShardLayout, std::vector<Shard>> by_layout;
  std::string fingerprint = tokenizer ? tokenizer->files().fingerprint : "";
  for (const Path& path : paths) {
    note_fault(faults, [&] {
      const bool is_labelled = Hdf5File(path).has(kLabels);
      Shard shard{path, read_shard_header(path, {.sentence_task = is_labelled})};
      if (has_labels(shard.header.layout) && !is_labelled) limits.sentence_task = false;
      const std::string& stamped = shard.header.stamp.fingerprint;
      if (fingerprint.empty()) fingerprint = stamped;
      if ((shard.header.layout == ShardLayout::tokens || !stamped.empty()) && stamped != fingerprint) {
        reject("{} was made with another vocabulary than {}. Run bert_data encode again", path.string(),
               tokenizer ? choice.path.string() : "the shards before it");
      }
      by_layout[shard.header.layout].push_back(std::move(shard));
    });
  }
  for (auto& [layout, shards] : by_layout) {
    Survey survey(std::move(shards), limits, tokenizer.get(), options);
    survey.read(world, faults);
    survey.print();
  }
  print_text(fmt::format("faults: {}\n", faults.size()));
  for (size_t i = 0; i < std::min(faults.size(), kShownFaults); ++i)
    print_text(fmt::format("  {}\n", printable(faults[i])));
  if (!faults.empty()) reject("{}", faults[0]);
}

}  // namespace bert
