#include "data/shard.h"

#include <algorithm>
#include <array>

#include "core/optional_reads.h"
#include "core/tensor.h"
#include "data/row_shard.h"
#include "data/token_shard.h"

namespace bert {

const char* name_of(ShardLayout layout) {
  constexpr std::array kNames = {"pre-masked and padded (NVIDIA, MLPerf)",
                                 "pre-masked, variable-length (MLPerf)",
                                 "pre-masked and packed (MLPerf)",
                                 "unmasked (llm-pytorch)",
                                 "tokens (bert_data)",
                                 "unmasked pairs (bert_data, from LDDL)"};
  return kNames.at(static_cast<size_t>(layout));
}

BlockCounts& BlockCounts::operator+=(const BlockCounts& other) {
  rows += other.rows;
  sequences += other.sequences;
  tokens += other.tokens;
  one_sentence_documents += other.one_sentence_documents;
  return *this;
}

BlockCounts ShardHeader::total() const {
  BlockCounts sum;
  for (const BlockCounts& block : blocks) sum += block;
  return sum;
}

int64_t RowLimits::ragged_predictions() const { return std::max<int64_t>(32, ceil_div(length, 6)); }

bool holds_other_data(const Path& path) {
  return unless_bad_input([&] {
    const Hdf5File file(path);
    return !is_token_shard(file) && !is_row_shard(file);
  });
}

ShardHeader read_shard_header(const Path& path, const RowLimits& limits) {
  const Hdf5File file(path);
  ShardHeader header = is_token_shard(file) ? read_token_header(file) : read_row_header(file, limits);
  header.file_bytes = InputFile(path).size();
  return header;
}

}  // namespace bert
