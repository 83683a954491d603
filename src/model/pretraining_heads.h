#pragma once

#include <vector>

#include "model/device_batch.h"
#include "model/parameter_store.h"

namespace bert {

// Sums over every pass since they were reset.
struct LossTotals {
  double token_loss = 0;
  double tokens_correct = 0;
  double sentence_loss = 0;
  double sentences_correct = 0;
};

// The masked-token head, tied to the word table, and the pooler with the sentence head.
class PretrainingHeads {
 public:
  PretrainingHeads(Arena& arena, const ParameterStore& parameters, const DeviceBatch& room);

  // A LossTotals on the device.
  const Tensor& totals() const { return totals_; }
  // `kept` [K, H] is the last layer's output.
  void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch, const PassOptions& pass) const;

 private:
  // Dense and activation, with room for what it writes.
  struct Transform {
    Transform(Arena& arena, DType dtype, const Dense& dense, Activation activation, int64_t rows);
    Linear on(const Variable& input) const;

    Linear op;
  };

  Transform token_transform_;
  LayerNorm token_norm_;
  Variable token_features_;  // [masked rows, H]
  Dense decoder_;
  Tensor token_logits_;

  Transform pooler_;
  Dense sentence_classifier_;
  Tensor sentence_logits_;

  Tensor totals_;  // [2, 2] f64
};

}  // namespace bert
