#pragma once

#include <optional>
#include <vector>

#include "model/device_batch.h"
#include "model/parameter_store.h"

namespace bert {

// Gradients live only while their layer's backward runs, so all layers use the same buffers.
// R is the larger of N, the token rows, and K, the rows that the last layer keeps.
struct LayerGradients {
  static LayerGradients reserve(Arena& arena, DType dtype, const ModelConfig& config, const DeviceBatch& room);

  Tensor stream;   // [N, H] of the residual stream
  Tensor branch;   // [R, H] of what is added to the stream
  Tensor context;  // [N, H] of attention's output
  Tensor wide;     // [R, max(3H, I)] of QKV, or of the feed-forward's inner values
};

// What a layer's forward saves for its backward. After attention there are T rows: N, or K in the last layer.
struct LayerActivations {
  // `activated`, if present, is used in place of a buffer of this layer's own.
  static LayerActivations reserve(Arena& arena, DType dtype, const ModelConfig& config, int64_t rows, int64_t tail_rows,
                                  const Tensor& activated);

  Tensor qkv;                    // [N, 3H]
  Tensor log_sum_exp;            // [A, N]
  Tensor context;                // [N, H]
  Tensor attention_normalized;   // [T, H]
  Tensor attention_inverse_std;  // [T, 1]
  Tensor attended;               // [T, H]
  Tensor pre_activation;         // [T, I]
  Tensor activated;              // [T, I]
  Tensor output_normalized;      // [T, H]
  Tensor output_inverse_std;     // [T, 1]
};

// One post-norm transformer layer. The last is pruned: after attention it keeps only the rows that the heads read.
class EncoderLayer {
 public:
  enum class Rows { all, kept };

  EncoderLayer(Arena& arena, const ParameterStore& parameters, int64_t index, Rows rows, const Variable& input,
               const LayerActivations& saved, const LayerGradients& gradients);

  const Variable& output() const { return output_; }
  // Where this layer's parameters start in the flat buffers.
  int64_t first_parameter() const { return first_parameter_; }
  // Softmax ignores a shift of every score, so all that backward leaves here is rounding, which Adam would blow up.
  Tensor key_bias_grad() const { return qkv_.bias.grad.view(config_.hidden_size, 1, config_.hidden_size); }
  void append_ops(std::vector<Op>& ops, const DeviceBatch& batch, const ForwardOptions& pass) const;

 private:
  struct Kept {
    Variable input;    // [K, H]
    Variable context;  // [K, H]
  };

  const ModelConfig& config_;
  int64_t index_;
  int64_t first_parameter_;
  Dense qkv_, attention_output_, intermediate_, ffn_output_;
  LayerNorm attention_norm_, output_norm_;
  LayerActivations saved_;
  LayerGradients gradients_;
  Variable input_, output_;
  std::optional<Kept> kept_;
};

}  // namespace bert
