#include "data/token_shard.h"

#include <algorithm>

#include "core/errors.h"
#include "data/row_checker.h"

namespace bert {
namespace {

constexpr const char* kFormat = "bert_pretrain tokens";
constexpr const char* kTokenIds = "tokens";
constexpr const char* kSentences = "sentence_offsets";
constexpr const char* kDocuments = "document_offsets";
constexpr const char* kBlocks = "blocks";
constexpr int64_t kBlockFields = 4;
constexpr int64_t kMaxBlocks = 1 << 22;
constexpr int64_t kMaxBlockTokens = 1 << 24;
static_assert(sizeof(BlockCounts) == kBlockFields * sizeof(int64_t));

[[noreturn]] void damaged(const Hdf5File& file, const std::string& reason) {
  reject("{} is damaged: {}. Copy it again, or run bert_data encode again", file.path().string(), reason);
}

// `count` + 1 offsets from `first` on, which must rise from `start` to `start` + `size`. Returns them less `start`.
std::vector<int32_t> read_offsets(const Hdf5File& file, const char* name, int64_t first, int64_t count, int64_t start,
                                  int64_t size) {
  const std::vector<int64_t> stored = file.read_rows<int64_t>(name, first, count + 1);
  if (stored.front() != start || stored.back() != start + size ||
      std::ranges::adjacent_find(stored, std::greater_equal()) != stored.end()) {
    damaged(file, fmt::format("rows {} to {} of {} do not rise from {} to {}", first, first + count, name, start,
                              start + size));
  }
  std::vector<int32_t> offsets(stored.size());
  std::ranges::transform(stored, offsets.begin(), [&](int64_t offset) { return static_cast<int32_t>(offset - start); });
  return offsets;
}

}  // namespace

TokenizerStamp stamp_of(const TokenizerFiles& tokenizer) {
  return {tokenizer.fingerprint, tokenizer.vocabulary.rules.describe(), tokenizer.steps};
}

bool is_token_shard(const Hdf5File& file) { return file.attribute("format") == kFormat; }

TokenizerStamp stamp_of(const Hdf5File& shard) {
  return {shard.attribute("tokenizer_fingerprint"), shard.attribute("tokenizer_rules"),
          shard.attribute("tokenizer_steps")};
}

void write_stamp(Hdf5Writer& file, const char* format, int64_t version, const TokenizerFiles& tokenizer) {
  const TokenizerStamp stamp = stamp_of(tokenizer);
  file.set_attribute("format", format);
  file.set_attribute("format_version", version);
  file.set_attribute("tokenizer_fingerprint", stamp.fingerprint);
  file.set_attribute("tokenizer_rules", stamp.rules);
  file.set_attribute("tokenizer_steps", stamp.steps);
}

void require_readable_version(const Hdf5File& file, int64_t readable) {
  const Path& path = file.path();
  if (is_folder(path.parent_path() / kUnfinishedMark)) {
    reject("{} is from a bert_data encode that was interrupted. Run it again", path.string());
  }
  if (const std::string version = file.attribute("format_version"); version != std::to_string(readable)) {
    reject("{} has format version {}, and this program reads {}. Update the program, or run bert_data encode again",
           path.string(), version, readable);
  }
}

ShardHeader read_token_header(const Hdf5File& file) {
  require_readable_version(file, kTokenShardVersion);
  ShardHeader header{.layout = ShardLayout::tokens, .stamp = stamp_of(file)};
  const std::vector<int64_t> shape = file.shape(kBlocks);
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > kMaxBlocks || shape[1] != kBlockFields) {
    damaged(file, "its table of blocks has the wrong shape");
  }
  const std::vector<int64_t> fields = file.read_rows<int64_t>(kBlocks, 0, shape[0]);
  for (size_t i = 0; i < fields.size(); i += kBlockFields) {
    const BlockCounts block{fields[i], fields[i + 1], fields[i + 2], fields[i + 3]};
    if (block.rows < 2 || block.sequences < block.rows || block.tokens < block.sequences ||
        block.tokens > kMaxBlockTokens || block.one_sentence_documents < 0 ||
        block.one_sentence_documents > block.rows) {
      damaged(file, fmt::format("block {} has impossible counts", header.blocks.size()));
    }
    header.blocks.push_back(block);
  }
  const BlockCounts total = header.total();
  for (const auto& [name, size] :
       {std::pair{kTokenIds, total.tokens}, {kSentences, total.sequences + 1}, {kDocuments, total.rows + 1}}) {
    if (file.shape(name) != std::vector{size}) damaged(file, fmt::format("{} does not have {} values", name, size));
  }
  return header;
}

TokenBlock read_token_block(const Hdf5File& file, const BlockCounts& before, const BlockCounts& counts,
                            int64_t vocab_size) {
  TokenBlock block{file.read_rows(kTokenIds, before.tokens, counts.tokens),
                   read_offsets(file, kSentences, before.sequences, counts.sequences, before.tokens, counts.tokens),
                   read_offsets(file, kDocuments, before.rows, counts.rows, before.sequences, counts.sequences)};
  if (const int32_t* id = first_outside(block.tokens, vocab_size)) {
    damaged(file, fmt::format("row {} of {} holds the id {}, outside the vocabulary of {}",
                              before.tokens + (id - block.tokens.data()), kTokenIds, *id, vocab_size));
  }
  return block;
}

TokenShardWriter::TokenShardWriter(const Path& path, const TokenizerFiles& tokenizer, const BlockCounts& total)
    : file_(path), is_narrow_(tokenizer.vocab_size <= 1 << 16) {
  write_stamp(file_, kFormat, kTokenShardVersion, tokenizer);
  file_.create(kTokenIds, is_narrow_ ? Hdf5Writer::Type::uint16 : Hdf5Writer::Type::int32, {total.tokens});
  file_.create(kSentences, Hdf5Writer::Type::int64, {total.sequences + 1});
  file_.create(kDocuments, Hdf5Writer::Type::int64, {total.rows + 1});
}

void TokenShardWriter::add(const TokenBlock& block) {
  if (is_narrow_) narrow_tokens_.assign(block.tokens.begin(), block.tokens.end());
  file_.write_rows(kTokenIds, written_.tokens, std::ssize(block.tokens),
                   is_narrow_ ? static_cast<const void*>(narrow_tokens_.data()) : block.tokens.data());
  const auto write_offsets = [&](const char* name, int64_t first, const std::vector<int32_t>& offsets, int64_t start) {
    std::vector<int64_t> stored(offsets.size());
    std::ranges::transform(offsets, stored.begin(), [&](int32_t offset) { return start + offset; });
    file_.write_rows(name, first, std::ssize(stored), stored.data());
  };
  write_offsets(kSentences, written_.sequences, block.sentence_offsets, written_.tokens);
  write_offsets(kDocuments, written_.rows, block.document_offsets, written_.sequences);
  written_ += blocks_.emplace_back(block.counts());
  start_writeback(file_.path());
}

void TokenShardWriter::finish() {
  file_.create(kBlocks, Hdf5Writer::Type::int64, {std::ssize(blocks_), kBlockFields});
  file_.write_rows(kBlocks, 0, std::ssize(blocks_), blocks_.data());
  file_.finish();
}

}  // namespace bert
