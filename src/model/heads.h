// What reads the last layer's kept rows. Each head ends in a loss, or with ForwardOptions::predicts in a Linear.
#pragma once

#include <memory>
#include <vector>

#include "model/device_batch.h"
#include "model/parameter_store.h"

namespace bert {

// Sums over every pass since they were reset. A fine-tuning head's loss counts as the sentence's.
struct LossTotals {
  double token_loss = 0;
  double tokens_correct = 0;
  double sentence_loss = 0;
  double sentences_correct = 0;

  void operator+=(const LossTotals& other) {
    token_loss += other.token_loss;
    tokens_correct += other.tokens_correct;
    sentence_loss += other.sentence_loss;
    sentences_correct += other.sentences_correct;
  }
};

class Head {
 public:
  virtual ~Head() = default;
  // `kept` [K, H] is the last layer's output.
  virtual void append_ops(std::vector<Op>& ops, const Variable& kept, const DeviceBatch& batch,
                          const ForwardOptions& pass) const = 0;
};

// The heads that the model's config and the batches' room call for. `totals` [2, 2] is a LossTotals on the device.
std::vector<std::unique_ptr<Head>> make_heads(Arena& arena, const ParameterStore& parameters, const DeviceBatch& room,
                                              const Tensor& totals);

}  // namespace bert
