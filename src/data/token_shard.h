// Reads and writes our own shards: tokens, with the offsets of sentences and documents. docs/formats.md gives the
// format.
#pragma once

#include <cstdint>

#include "data/hdf5_file.h"
#include "data/hdf5_writer.h"
#include "data/token_block.h"
#include "tokenizer/tokenizer_files.h"

namespace bert {

constexpr int64_t kTokenShardVersion = 1;
// The folder beside the shards where bert_data keeps their tokenizer.
constexpr const char* kTokenizerFolder = "tokenizer";

TokenizerStamp stamp_of(const TokenizerFiles& tokenizer);

// These three serve every shard that bert_data writes. The last also refuses one of an interrupted run.
TokenizerStamp stamp_of(const Hdf5File& shard);
void write_stamp(Hdf5Writer& file, const char* format, int64_t version, const TokenizerFiles& tokenizer);
void require_readable_version(const Hdf5File& file, int64_t readable);

bool is_token_shard(const Hdf5File& file);
ShardHeader read_token_header(const Hdf5File& file);
// Reads a block and checks its offsets and ids. `counts` are its own, and `before` the sums of all earlier blocks.
TokenBlock read_token_block(const Hdf5File& file, const BlockCounts& before, const BlockCounts& counts,
                            int64_t vocab_size);

class TokenShardWriter {
 public:
  // The blocks must add up to `total`.
  TokenShardWriter(const Path& path, const TokenizerFiles& tokenizer, const BlockCounts& total);

  void add(const TokenBlock& block);
  void finish();

 private:
  Hdf5Writer file_;
  bool is_narrow_;
  BlockCounts written_;
  std::vector<BlockCounts> blocks_;
  std::vector<uint16_t> narrow_tokens_;
};

}  // namespace bert
