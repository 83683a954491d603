// A micro-batch as the model takes it. A micro-batch is the sequences that go through the model at once on one rank; a
// step adds up the gradients of several. Its tokens lie end to end, so no arithmetic is spent on padding.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace bert {

// What one micro-batch holds in all.
struct MicroBatchCounts {
  MicroBatchCounts with_sequence(int64_t length, int64_t masked) const {
    return {sequences + 1, tokens + length, masked_tokens + masked};
  }
  bool is_within(const MicroBatchCounts& most) const {
    return sequences <= most.sequences && tokens <= most.tokens && masked_tokens <= most.masked_tokens;
  }
  double mean_length() const { return static_cast<double>(tokens) / static_cast<double>(sequences); }

  int64_t sequences = 0;
  int64_t tokens = 0;
  int64_t masked_tokens = 0;
};

// The most that one micro-batch may hold. Memory is planned from this.
struct BatchLimits {
  // Each count is a bound of its own. A step is cut into micro-batches that keep all three.
  MicroBatchCounts largest() const {
    if (tokens == 0) return {sequences, sequences * length, sequences * predictions};
    // A full row's share of masked tokens, and some more, since each sequence rounds its own count.
    const int64_t masked = (tokens * predictions + length - 1) / length + sequences / 4;
    return {sequences, tokens, std::min({masked, tokens, sequences * predictions})};
  }
  // How many sequences of this mean length fit.
  int64_t sequences_of(double mean_length) const {
    if (tokens == 0) return sequences;
    return std::clamp<int64_t>(static_cast<int64_t>(static_cast<double>(tokens) / mean_length), 1, sequences);
  }
  int64_t full_rows() const { return sequences_of(static_cast<double>(length)); }

  int64_t sequences = 0;
  int64_t length = 0;
  int64_t predictions = 0;    // masked positions in one sequence
  bool sentence_task = true;  // whether the head reads each sequence's first token
  int64_t tokens = 0;         // real ones, from `length` to sequences * length. 0: every sequence may be full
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
