// What all layouts of a shard have in common. docs/formats.md describes each.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

enum class ShardLayout {
  padded,    // NVIDIA's, and MLPerf's first
  ragged,    // MLPerf's variable-length rows
  packed,    // MLPerf's, with several sequences to a row
  unmasked,  // llm-pytorch's
  tokens,    // ours
  pairs,     // LDDL's that are not masked, as bert_data stores them
};

const char* name_of(ShardLayout layout);
constexpr bool is_premasked(ShardLayout layout) { return layout < ShardLayout::unmasked; }
// Whether its rows come with the labels of a sentence task.
constexpr bool has_labels(ShardLayout layout) { return is_premasked(layout) || layout == ShardLayout::pairs; }

// A part of a shard that is read as a whole.
struct BlockCounts {
  int64_t rows = 0;       // in a token shard, documents
  int64_t sequences = 0;  // in a token shard, sentences
  int64_t tokens = 0;     // this and the next in a token shard only
  int64_t one_sentence_documents = 0;

  BlockCounts& operator+=(const BlockCounts& other);
  bool operator==(const BlockCounts&) const = default;
};

// The tokenizer that bert_data made a shard with. Other programs' shards have an empty one.
struct TokenizerStamp {
  // Whether nothing says that the two differ.
  bool agrees_with(const TokenizerStamp& other) const {
    return fingerprint == other.fingerprint && rules == other.rules && !has_other_steps_than(other);
  }
  bool has_other_steps_than(const TokenizerStamp& other) const {
    return !steps.empty() && !other.steps.empty() && steps != other.steps;
  }

  std::string fingerprint;
  std::string rules;
  std::string steps;  // empty in the first release's shards, and for a tokenizer that cannot be run

  bool operator==(const TokenizerStamp&) const = default;
};

struct ShardHeader {
  BlockCounts total() const;

  ShardLayout layout = ShardLayout::padded;
  int64_t width = 0;        // tokens per row, with padding; 0 if rows have no fixed width
  int64_t predictions = 0;  // masked positions per row, likewise
  int64_t file_bytes = 0;
  std::vector<BlockCounts> blocks;
  TokenizerStamp stamp;

  bool operator==(const ShardHeader&) const = default;
};

struct Shard {
  Path path;
  ShardHeader header;
};

// What the model and the phase can take.
struct RowLimits {
  // For ragged rows, whose headers cannot say. It is well above any recipe's 15%.
  int64_t ragged_predictions() const;

  int64_t vocab_size = 0;
  int64_t type_vocab_size = 0;
  int64_t length = 0;
  bool sentence_task = true;  // without it the labels are not read
};

// While a folder holds this, bert_data has not finished moving its files into place.
constexpr const char* kUnfinishedMark = ".moving";

// Whether this is a sound HDF5 file with none of any layout's tokens, such as Keras's weights.
bool holds_other_data(const Path& path);

// Tells the layout by the file's content, and checks the shapes.
ShardHeader read_shard_header(const Path& path, const RowLimits& limits);

}  // namespace bert
