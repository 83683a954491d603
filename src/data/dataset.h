// Presents a list of shards, in any layouts, as blocks of training samples.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/block_source.h"
#include "data/pairing.h"

namespace bert {

// For shards that are not pre-masked.
struct Sampling {
  const TokenizerFiles* tokenizer = nullptr;  // used only by the constructor
  SentenceTask task = SentenceTask::nsp;
  Masking masking = Masking::token;
  bool full_sentences = false;
  bool whole_documents = false;  // of token shards. Others keep their rows
  MaskShares mask_shares;
};

// Shards of any layouts, as one source.
class Dataset final : public BlockSource {
 public:
  // Refuses shards that these settings cannot draw from.
  Dataset(std::vector<Shard> shards, const RowLimits& limits, const Sampling& sampling = {});

  std::vector<int64_t> block_sizes() const override;
  bool is_drawn_afresh() const override { return mask_rules_.has_value(); }
  Samples read_block(int64_t block, uint64_t epoch_key) const override;
  bool has_gaps() const override { return drawing_.whole_documents && text_.rows > 0; }

  const std::vector<Shard>& shards() const { return shards_; }
  // The positions of an epoch. Each has a sample, unless there are gaps.
  int64_t rows() const { return rows_; }
  SentenceTask sentence_task() const { return drawing_.task; }
  // Such as "14135 sequences".
  std::string describe_size() const;
  // The first shard of which `holds` is true, or null.
  const Shard* find_shard(bool (*holds)(ShardLayout)) const;
  // Of the token shards alone.
  const BlockCounts& text() const { return text_; }
  // Upper bounds for one sample.
  int64_t max_length() const;
  int64_t max_predictions() const;
  // Of the files' base names, sizes and counts, so that a moved folder keeps it; and of how samples are drawn.
  std::string fingerprint() const;
  // What start-up reads: the first block, and the first of every shard whose rows may be too long.
  std::vector<int64_t> blocks_to_check() const;

 private:
  struct Block {
    size_t shard;
    BlockCounts before;  // in its shard
    BlockCounts counts;
    int64_t samples;
  };

  void require_drawable(const Shard& shard, const Sampling& sampling) const;

  std::vector<Shard> shards_;
  RowLimits limits_;
  Drawing drawing_;
  std::optional<MaskRules> mask_rules_;
  std::vector<Block> blocks_;
  int64_t rows_ = 0;
  BlockCounts text_;
};

}  // namespace bert
