// The memory of the encoder's layers: what each saves for its backward pass, and the gradients, which they all share.
//
// Shapes: N token rows, K rows that the head reads, H hidden size, A heads, I the feed-forward's inner size, and W what
// it widens to, which is I, or 2I if it is gated.
#pragma once

#include "model/device_batch.h"
#include "model/model_spec.h"

namespace bert {

// Gradients live only while their layer's backward runs, so all layers use the same buffers.
// R is the larger of N and K.
struct LayerGradients {
  static LayerGradients reserve(Arena& arena, DType dtype, const ModelSpec& spec, const DeviceBatch& buffers);

  Tensor stream;      // [N, H] of the residual stream
  Tensor branch;      // [R, H] of what is added to the stream
  Tensor context;     // [N, H] of attention's output
  Tensor wide;        // [R, max(3H, W)] of QKV, or of the feed-forward's widened values
  Tensor gated;       // [R, I] of a gate's output, if there is one
  Tensor normalized;  // [R, H] of a norm's output, in a pre-norm model
};

// The end of half a layer, where a branch joins the residual stream. There are T rows: N, or K in the last layer.
struct JoinActivations {
  Tensor sum;         // [T, H] the stream. A post-norm layer leaves it normalized, but without the gain and the bias
  Tensor statistics;  // [T, 1] fp32 for AddNorm, or [T, 2] for ResidualNorm
  Tensor output;      // [T, H] the norm's
};

// What a layer's forward saves for its backward.
struct LayerActivations {
  // The tensors that are present in `shared` are used in place of this layer's own.
  static LayerActivations reserve(Arena& arena, DType dtype, const ModelSpec& spec, int64_t rows, int64_t tail_rows,
                                  const LayerActivations& shared);

  // Those that backward finds again with no product, so that layers can share them at little cost.
  LayerActivations cheap_to_find_again(const ModelSpec& spec) const;
  // All but those from which the next layer's input follows. Gradient checkpointing shares these.
  LayerActivations without_checkpoint(const ModelSpec& spec) const;

  Tensor qkv;          // [N, 3H]
  Tensor log_sum_exp;  // [A, N]
  Tensor context;      // [N, H]
  JoinActivations after_attention;
  Tensor widened;    // [T, W]
  Tensor activated;  // [T, I]
  JoinActivations after_feed_forward;
};

}  // namespace bert
