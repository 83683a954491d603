#include "data/shard.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <sstream>

#include "core/tensor.h"
#include "data/row_shard.h"
#include "data/token_shard.h"

namespace bert {

const char* name_of(ShardLayout layout) {
  constexpr std::array kNames = {"pre-masked and padded (NVIDIA, MLPerf)", "pre-masked, variable-length (MLPerf)",
                                 "pre-masked and packed (MLPerf)", "unmasked (llm-pytorch)", "tokens (bert_data)"};
  return kNames.at(static_cast<size_t>(layout));
}

BlockCounts& BlockCounts::operator+=(const BlockCounts& other) {
  rows += other.rows;
  sequences += other.sequences;
  tokens += other.tokens;
  one_sentence_documents += other.one_sentence_documents;
  return *this;
}

std::string ShardHeader::serialize() const {
  std::ostringstream text;
  text << static_cast<int>(layout) << ' ' << width << ' ' << predictions << ' ' << file_bytes << ' '
       << std::quoted(stamp.fingerprint) << std::quoted(stamp.rules);
  for (const auto [rows, sequences, tokens, lone] : blocks)
    text << fmt::format(" {} {} {} {}", rows, sequences, tokens, lone);
  return text.str();
}

ShardHeader ShardHeader::parse(const std::string& text) {
  std::istringstream stream(text);
  ShardHeader header;
  int layout = 0;
  stream >> layout >> header.width >> header.predictions >> header.file_bytes >>
      std::quoted(header.stamp.fingerprint) >> std::quoted(header.stamp.rules);
  header.layout = static_cast<ShardLayout>(layout);
  for (BlockCounts block; stream >> block.rows >> block.sequences >> block.tokens >> block.one_sentence_documents;) {
    header.blocks.push_back(block);
  }
  return header;
}

BlockCounts ShardHeader::total() const {
  BlockCounts sum;
  for (const BlockCounts& block : blocks) sum += block;
  return sum;
}

int64_t RowLimits::ragged_predictions() const { return std::max<int64_t>(32, ceil_div(length, 6)); }

ShardHeader read_shard_header(const Path& path, const RowLimits& limits) {
  const Hdf5File file(path);
  ShardHeader header = is_token_shard(file) ? read_token_header(file) : read_row_header(file, limits);
  header.file_bytes = InputFile(path).size();
  return header;
}

}  // namespace bert
