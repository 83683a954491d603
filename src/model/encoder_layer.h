// One transformer layer, as a list of ops: attention and then a feed-forward network, each added to the residual stream
// and normalised. The backward pass runs the same list in reverse, so it has no code of its own here.
//
// Post-norm and pre-norm layers differ only in the stream that goes on: the norm's output, or the sum before it.
#pragma once

#include <optional>
#include <vector>

#include "model/layer_buffers.h"
#include "model/parameter_store.h"

namespace bert {

// The last layer is pruned: after attention it keeps only the rows that the head reads, since no other has a gradient.
class EncoderLayer {
 public:
  enum class Rows { all, kept };

  // `rotation` is the layer's table from Rotations, if it has one. `input_stream` is the previous layer's stream(), and
  // is absent if that is `input` itself.
  EncoderLayer(Arena& arena, const ParameterStore& parameters, int64_t index, Rows rows, const Variable& input,
               const LayerActivations& saved, const LayerGradients& gradients, const Tensor& rotation = {},
               const Tensor& input_stream = {});

  const Variable& output() const { return output_; }
  // The residual stream after a pre-norm layer, whose gradient is LayerGradients::stream. It is absent in a post-norm
  // layer, where the output is the stream.
  Tensor stream() const { return spec_.is_pre_norm() ? saved_.after_feed_forward.sum : Tensor(); }
  // Where this layer's part of the flat gradient starts.
  int64_t first_gradient() const { return first_gradient_; }
  // Unless keys are rotated, their bias adds the same amount to all of a query's scores, which softmax ignores, so its
  // true gradient is zero. Backward leaves rounding errors here, and Adam would scale them up to full steps. It is
  // absent if there is no such gradient.
  Tensor key_bias_grad() const;

  void append_ops(std::vector<Op>& ops, const DeviceBatch& batch, const ForwardOptions& options) const;

 private:
  struct Kept {
    Variable stream;   // [K, H]
    Variable context;  // [K, H]
  };
  // What one half of the layer adds to the stream, before its last dense layer.
  struct Branch {
    Variable values;
    LinearTail tail;  // of the op that made them, if the next product is to take it over
  };
  // How a branch joins the stream: a dense layer, dropout, the sum and a norm.
  struct Join {
    Dense dense;
    LayerNorm norm;
    Tensor output;
    int dropout_site;
    double dropout;
    Write stream_grad = Write::accumulate;
  };
  // The ops are appended to `ops`, for this micro-batch.
  struct Pass {
    std::vector<Op>& ops;
    const DeviceBatch& batch;
    const ForwardOptions& options;
    Tensor row_keys;  // of the rows that go on after attention
  };

  // Returns the context.
  Variable append_attention(const Pass& pass) const;
  Branch append_widening(const Pass& pass, const Variable& input) const;
  // Returns the norm's output, and moves `stream` on.
  Variable append_join(const Pass& pass, const Join& join, const Branch& branch, Variable& stream) const;

  const ModelSpec& spec_;
  int64_t index_;
  int64_t first_gradient_;
  Dense qkv_, intermediate_;
  Join after_attention_, after_feed_forward_;
  LayerActivations saved_;
  LayerGradients gradients_;
  Tensor rotation_, input_stream_;
  Variable input_, output_;
  std::optional<Kept> kept_;
};

}  // namespace bert
