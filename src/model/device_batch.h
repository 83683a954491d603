#pragma once

#include "backend/arena.h"
#include "core/packed_batch.h"

namespace bert {

// A PackedBatch in the device's memory; that struct describes the fields.
struct DeviceBatch {
  // Room for the largest batch within `limits`.
  static DeviceBatch reserve(Arena& arena, const DeviceTraits& traits, const BatchLimits& limits);
  // Copies `batch` into this room, and returns views of its size.
  DeviceBatch upload(Backend& backend, const PackedBatch& batch) const;
  // Views with the row counts of a batch of this size, and whatever contents the room has.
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
  float token_scale = 0;     // each masked token's weight in the gradient
  float sentence_scale = 0;  // each sequence's
  bool predicts = false;     // ends with the head's scores in place of its loss, so no backward can follow

  // Application 0 is the embeddings, layer i is application i + 1, and the heads follow. Each has up to 4 sites.
  Dropout dropout_at(int64_t application, int site, double probability) const {
    return Dropout::with_probability(dropout ? probability : 0, static_cast<uint32_t>(application * 4 + site));
  }
};

// The same norm on a pass's rows.
inline LayerNorm first_rows(LayerNorm norm, int64_t rows) {
  norm.normalized = norm.normalized.first_rows(rows);
  norm.inverse_std = norm.inverse_std.first_rows(rows);
  return norm;
}

}  // namespace bert
