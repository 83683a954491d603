// A micro-batch in the device's memory, and the options of a forward pass over it.
#pragma once

#include <vector>
#include "backend/arena.h"
#include "core/packed_batch.h"

namespace bert {

// PackedBatch describes the fields.
struct DeviceBatch {
  // Takes buffers for the largest micro-batch within `limits`.
  static DeviceBatch reserve(Arena& arena, const DeviceTraits& traits, const BatchLimits& limits);
  // Copies `batch` into these buffers, and returns views of the part that it fills.
  DeviceBatch upload(Backend& backend, const PackedBatch& batch) const;
  // Views with the row counts of such a micro-batch, for planning. Their contents mean nothing.
  DeviceBatch sized_for(const MicroBatchCounts& size, int64_t row_multiple) const;

  int64_t rows() const { return tokens.rows; }
  int64_t real_rows() const { return rows_by_token.rows; }
  int64_t kept() const { return kept_rows.rows; }
  int64_t masked_rows() const { return kept() - sentence_rows; }

  Tensor offsets;
  Tensor sequence_keys;
  Tensor tokens;
  Tensor positions;
  Tensor types;
  Tensor row_keys;
  Tensor rows_by_token;
  Tensor kept_rows;
  Tensor kept_row_keys;
  Tensor labels;
  int32_t max_length = 0;
  int64_t sentence_rows = 0;
};

// What differs between one forward pass and another, besides the batch.
struct ForwardOptions {
  bool dropout = false;
  // For each of the head's losses, the weight of one of its terms in the gradient. Empty if no backward pass follows.
  std::vector<float> loss_weights;
  bool predicts = false;  // it ends with the head's scores in place of its loss

  // Every place that has dropout draws its own numbers. Stage 0 is the embeddings, layer i is stage i + 1, and the head
  // follows. A stage has up to four such sites.
  Dropout dropout_at(int64_t stage, int site, double probability) const {
    return Dropout::with_probability(dropout ? probability : 0, static_cast<uint32_t>(stage * 4 + site));
  }
};

// The same norm, for a micro-batch that fills only the first rows of its buffers.
inline LayerNorm first_rows(LayerNorm norm, int64_t rows) {
  norm.normalized = norm.normalized.first_rows(rows);
  norm.inverse_std = norm.inverse_std.first_rows(rows);
  return norm;
}

}  // namespace bert
