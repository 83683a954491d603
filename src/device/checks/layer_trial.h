// One encoder layer of each kind that a model has, with random weights and inputs, for checking and timing at a run's
// real size.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/encoder_layer.h"
#include "model/rotations.h"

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
  int64_t tokens() const;

  std::vector<int32_t> lengths;    // of each original
  std::vector<int32_t> originals;  // of each sequence
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// The attention of a trial's layers: each of the model's kinds once. A pre-norm model gets two layers at least, since
// only a second one takes its stream apart from its input.
std::vector<AttentionSpec> trial_attention(const ModelSpec& spec);

class LayerTrial {
 public:
  // With room for this batch, or for one with fewer copies of its originals.
  LayerTrial(Arena& arena, Backend& backend, const ModelConfig& model, const RepeatedBatch& largest);

  // The same on every back end. It must come first, and clears all else: an earlier trial may have left the right
  // results in this memory.
  void draw_weights() const;
  // Each original's output gradient is multiplied by its entry in `weights`, if there are any.
  void load(const RepeatedBatch& batch, const std::vector<double>& weights = {});
  void clear_gradients() const { backend_.zero(parameters_.flat().grad); }
  // Forward and backward, with dropout.
  void run() const;

  // These two have a row for each token.
  std::vector<NamedTensor> outputs() const;
  std::vector<NamedTensor> token_gradients() const;
  std::vector<NamedTensor> parameter_gradients() const;

 private:
  // What follows a result's name, if there are several layers.
  std::string place_of(size_t layer) const;

  Backend& backend_;
  Tensor memory_;  // all that the trial takes
  ParameterStore parameters_;
  DeviceBatch room_;
  LayerGradients gradients_;
  Variable input_;    // [N, H]
  Variable sources_;  // the originals' inputs and output gradients, end to end
  Rotations rotations_;
  std::vector<EncoderLayer> layers_;
  Tensor scratch_;
  DeviceBatch batch_;
  std::vector<Op> ops_;
};

}  // namespace bert
