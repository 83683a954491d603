// A model's forward and backward passes over one micro-batch. The embeddings, each layer and the head are stages, and a
// stage is a list of ops for the back end to run. All memory is taken at the start, for the largest micro-batch.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/op_runner.h"
#include "model/embeddings.h"
#include "model/encoder_layer.h"
#include "model/head.h"
#include "model/heads/logit_slices.h"
#include "model/rotations.h"

namespace bert {

struct ModelOptions {
  BatchLimits limits;
  bool gradient_checkpointing = false;  // keep only each layer's output, and run its forward again in backward
  OpObserver observer;
  int64_t max_logit_bytes = kMaxLogitBytes;  // of the masked rows' scores. A pass that predicts must fit whole
};

class Model {
 public:
  // Told, as backward proceeds, that the flat gradient is complete from this offset to its end.
  using GradientListener = std::function<void(int64_t first_complete)>;

  Model(Arena& arena, Backend& backend, const ParameterStore& parameters, const ModelOptions& options);

  // Each forward pass adds its losses to these sums. Reading them waits for the device.
  void reset_loss_sums() const { backend_.zero(loss_sums_); }
  LossSums loss_sums() const;

  // The ops that would train on such a micro-batch. The arena may be dry.
  std::vector<Op> list_ops(const MicroBatchCounts& size);

  // With loss weights it may already add a part of the gradient, so backward() must follow.
  void forward(const PackedBatch& batch, const ForwardOptions& options);
  // After a forward pass that predicts: a row for each sentence row, or if there are none, for each masked row.
  const Tensor& scores() const { return std::get<Linear>(stages_.back().ops.back()).output.value; }
  // Adds the gradient of the last forward pass to the parameters' gradients.
  void backward(const GradientListener& listener = {}) const;

 private:
  struct Stage {
    std::string name;
    std::vector<Op> ops;  // of the current micro-batch; the memory is reused
  };

  void lay_out_stages(const DeviceBatch& batch, const ForwardOptions& options);
  // Computes again what the layer saved in buffers that it shares with later layers.
  void restore_activations(int64_t layer) const;

  Backend& backend_;
  const ModelSpec& spec_;
  int64_t first_trained_stage_;
  OpRunner runner_;
  bool gradient_checkpointing_;
  DeviceBatch buffers_;
  LayerGradients gradients_;
  Embeddings embeddings_;
  Rotations rotations_;
  std::vector<std::unique_ptr<HeadLayers>> heads_;  // one for each loss
  Tensor loss_sums_;                                // [losses, 2] f64: a LossSum each
  std::vector<EncoderLayer> layers_;
  Tensor scratch_;
  std::vector<Stage> stages_;  // the embeddings, each layer, the heads
};

// Refuses a model, or a micro-batch size, that the back end's device cannot run. It takes no memory.
void validate_ops(Backend& backend, const ParameterStore& parameters, const ModelOptions& options);

}  // namespace bert
