#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/op_runner.h"
#include "model/embeddings.h"
#include "model/encoder_layer.h"
#include "model/heads.h"

namespace bert {

struct ModelOptions {
  BatchLimits limits;
  bool gradient_checkpointing = false;  // keep only each layer's output, and run its forward again in backward
  OpObserver observer;
};

// BERT's or ALBERT's forward and backward passes, with memory for any batch within the limits.
class Model {
 public:
  // Told, as backward proceeds, that the flat gradient is complete from this offset to its end.
  using GradientListener = std::function<void(int64_t first_complete)>;

  Model(Arena& arena, Backend& backend, const ParameterStore& parameters, const ModelOptions& options);

  void reset_totals() const { backend_.zero(totals_); }
  // Waits for the device.
  LossTotals totals() const;

  // What a training pass of this size would run. The arena may be dry.
  std::vector<Op> list_ops(const MicroBatchCounts& size);

  void forward(const PackedBatch& batch, const ForwardOptions& pass);
  // After a pass that predicts: a row for each sentence row, or if there are none, for each masked row.
  const Tensor& scores() const { return std::get<Linear>(stages_.back().ops.back()).output.value; }
  // Adds the gradient of the last forward pass to the parameters' gradients.
  void backward(const GradientListener& listener = {}) const;

 private:
  struct Stage {
    std::string name;
    std::vector<Op> ops;  // of the current pass; the memory is reused
  };

  void lay_out_stages(const DeviceBatch& batch, const ForwardOptions& pass);

  Backend& backend_;
  OpRunner runner_;
  bool gradient_checkpointing_;
  DeviceBatch room_;
  LayerGradients gradients_;
  Embeddings embeddings_;
  Tensor totals_;
  std::vector<std::unique_ptr<Head>> heads_;
  std::vector<EncoderLayer> layers_;
  Tensor scratch_;
  std::vector<Stage> stages_;  // the embeddings, each layer, the heads
};

}  // namespace bert
