// A micro-batch as the model takes it. A micro-batch is the sequences that go through the model at once on one rank; a
// step adds up the gradients of several. Its tokens lie end to end, so no arithmetic is spent on padding.
#pragma once

#include <cstdint>
#include <vector>

namespace bert {

// What one micro-batch holds in all.
struct MicroBatchCounts {
  int64_t sequences = 0;
  int64_t tokens = 0;
  int64_t masked_tokens = 0;
};

// The most that one micro-batch may hold. Memory is planned from this.
struct BatchLimits {
  MicroBatchCounts largest() const { return {sequences, sequences * length, sequences * predictions}; }

  int64_t sequences = 0;
  int64_t length = 0;
  int64_t predictions = 0;    // masked positions in one sequence
  bool sentence_task = true;  // whether the head reads each sequence's first token
};

// The sequences on the host, laid end to end with no padding between them. B sequences, N token rows, K rows
// kept by the last layer. A back end may want row counts rounded up; the filler rows hold kFiller.
struct PackedBatch {
  static constexpr int32_t kFiller = -1;

  std::vector<int32_t> offsets;         // [B + 1] each sequence's first row
  std::vector<uint64_t> sequence_keys;  // [B] for dropout
  int32_t max_length = 0;

  std::vector<int32_t> tokens;         // [N]
  std::vector<int32_t> positions;      // [N]
  std::vector<int32_t> types;          // [N]
  std::vector<uint64_t> row_keys;      // [N] for dropout
  std::vector<int32_t> rows_by_token;  // [real rows] sorted by token id, then by row

  // The first `sentence_rows` are the [CLS] rows, and the rest are the masked rows.
  std::vector<int32_t> kept_rows;       // [K]
  std::vector<uint64_t> kept_row_keys;  // [K]
  std::vector<int32_t> labels;          // [K]
  int64_t sentence_rows = 0;
};

}  // namespace bert
