// One encoder layer on its own, with random weights and inputs, for checking and timing at a run's real size.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/encoder_layer.h"

namespace bert {

// A micro-batch made of copies of a few sequences, dropout included. A processor can then check a GPU's whole
// micro-batch by computing each of them once.
struct RepeatedBatch {
  static constexpr int64_t kMostOriginals = 4;

  // With this many sequences and tokens, or as near as it can be while one sequence has the full length.
  static RepeatedBatch like(const MicroBatchCounts& size, int64_t full_length);
  static RepeatedBatch of_one_original(int64_t sequences, int64_t length);
  RepeatedBatch one_of_each() const;
  int64_t copies_of(int32_t original) const;

  std::vector<int32_t> lengths;    // of each original
  std::vector<int32_t> originals;  // of each sequence
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

class LayerTrial {
 public:
  // With room for `sequences` of up to `length` tokens.
  LayerTrial(Arena& arena, Backend& backend, const ModelConfig& model, int64_t sequences, int64_t length);

  // The same on every back end.
  void draw_weights() const;
  // Each original's output gradient is multiplied by its entry in `weights`, if there are any.
  void load(const RepeatedBatch& batch, const std::vector<double>& weights = {});
  void clear_gradients() const { backend_.zero(parameters_.flat().grad); }
  // Forward and backward, with dropout.
  void run() const;

  // These two have a row for each token.
  NamedTensor output() const;
  std::vector<NamedTensor> token_gradients() const;
  std::vector<NamedTensor> parameter_gradients() const;

 private:
  Backend& backend_;
  ParameterStore parameters_;
  DeviceBatch room_;
  LayerGradients gradients_;
  Variable input_;    // [N, H]
  Variable sources_;  // the originals' inputs and output gradients, end to end
  EncoderLayer layer_;
  Tensor scratch_;
  DeviceBatch batch_;
  std::vector<Op> ops_;
};

}  // namespace bert
