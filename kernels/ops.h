// The ops that a back end runs. An op is a plain struct of tensors and settings. The forward pass runs it, and the
// backward pass later takes the same struct to find its gradients.
//
// Shapes: B sequences in the micro-batch, N token rows, H hidden size, A heads, V classes.
//
// Activations and their gradients have the back end's dtype. Parameter gradients are fp32 and are always added to.
// Every bias is optional: leave it empty, so that present() is false. So is every parameter's gradient, which is then
// not computed. Filler rows (see PackedBatch) hold finite values and zero gradients. Any op may have no rows.
//
// CUDA kernels take these structs by value, so this header is C++17.
#pragma once

#include <cstdint>

#include "core/tensor.h"
#include "kernels/dropout.h"

namespace bert {

// An activation, and the gradient of the loss with respect to it.
struct Variable {
  Tensor value;
  Tensor grad;

  Variable row_range(int64_t first, int64_t count) const {
    return {value.row_range(first, count), grad.row_range(first, count)};
  }
  Variable first_rows(int64_t count) const { return row_range(0, count); }
};

// A trained tensor.
struct Parameter {
  Tensor master;   // fp32
  Tensor working;  // in the activations' dtype, for matrix products; `master` itself in fp32, and on the CPU
  Tensor grad;     // fp32; absent if the tensor is frozen
  // [2, packed_size] bf16, optional: the CPU's working weights, in the orders that forward and backward read them
  Tensor packed{};

  static int64_t packed_size(int64_t rows, int64_t cols) { return round_up(rows, 64) * round_up(cols, 64); }

  BERT_HOST_DEVICE bool present() const { return master.present(); }
};

enum class Activation : int32_t { none, gelu_tanh, gelu_erf, tanh, relu };
enum class Write : int32_t { overwrite, accumulate };

// gain * (x - mean) / sqrt(variance + epsilon) + bias, over each row. It is a part of Embed and AddNorm.
struct LayerNorm {
  Parameter gain;  // [1, H]
  Parameter bias;  // [1, H], optional
  float epsilon = 0;
  Tensor normalized;   // [N, H] before gain and bias, saved for backward
  Tensor inverse_std;  // [N, 1] fp32, saved for backward
};

// output = dropout(norm(word + position + type)). Backward destroys output.grad.
struct Embed {
  // The position of a token that is not counted. It reads the row before position_table, which gets no gradient.
  static constexpr int32_t kUncounted = -1;

  Tensor tokens;         // [N, 1] i32
  Tensor positions;      // [N, 1] i32, counting up from 0 in each sequence
  Tensor types;          // [N, 1] i32
  Tensor offsets;        // [B + 1, 1] i32
  Tensor rows_by_token;  // [real rows, 1] i32, so that each word's gradient has one writer
  Tensor row_keys;       // [N, 1] u64
  int32_t max_length = 0;
  int32_t padding_token = -1;  // gets no gradient from the lookup
  Parameter word_table;        // [V, H]
  Parameter position_table;    // [positions, H], optional
  Parameter type_table;        // [types, H], optional
  LayerNorm norm;
  Dropout dropout;
  Variable output;  // [N, H]
};

// What follows a Linear's product: its bias and its activation. The tail's backward multiplies a gradient by the
// activation's slope, in place, and adds the result's column sums to the bias's gradient.
struct LinearTail {
  Tensor bias_grad;  // [1, out] fp32, optional
  Activation activation = Activation::none;
  Tensor pre_activation;  // [N, out] with an activation

  bool present() const { return bias_grad.present() || activation != Activation::none; }
};

// output = activation(input * weight^T + bias). With an activation, backward destroys output.grad.
struct Linear {
  Variable input;    // [N, in]
  Parameter weight;  // [out, in]
  Parameter bias;    // [1, out], optional
  Variable output;   // [N, out]
  Write input_grad = Write::overwrite;
  Activation activation = Activation::none;
  Tensor pre_activation;  // [N, out] with an activation: the product and bias, saved for backward
  // The one op that reads a Linear's output may take over its tail's backward, so as to fuse it with its own.
  bool reader_has_tail = false;
  LinearTail input_tail;  // optional, and only if input.grad is overwritten

  LinearTail tail() const { return {bias.grad, activation, pre_activation}; }
};

// output = dropout(softmax(Q K^T / sqrt(D))) V, within each sequence and head. D is the head size.
struct Attention {
  static constexpr int32_t kWholeSequence = 1 << 30;

  Variable qkv;          // [N, 3H]: Q, K and V side by side, each head after head
  Tensor offsets;        // [B + 1, 1] i32
  Tensor sequence_keys;  // [B, 1] u64
  int32_t heads = 0;
  int32_t max_length = 0;
  int64_t real_rows = 0;  // the last offset
  Dropout dropout;
  Tensor log_sum_exp;    // [A, N] fp32, saved for backward
  Variable output;       // [N, H]
  Tensor qkv_bias_grad;  // [1, 3H] fp32, optional: backward adds the column sums of qkv.grad, as a LinearTail's does
  // A query sees the keys that are at most this many positions before or after it.
  int32_t reach = kWholeSequence;
  // [max_length or more, D] fp32, optional: for each position, the cosines of D / 2 angles and then their sines. Before
  // the product, channels j and j + D / 2 of a head's Q and K are turned by angle j: (a, b) becomes (a cos - b sin,
  // b cos + a sin). Forward may change Q and K in qkv.value, for backward's use. qkv.grad is for the values as given.
  Tensor rotation;

  BERT_HOST_DEVICE bool has_window() const { return reach < max_length - 1; }
};

// output = norm(dropout(input + input_bias) + residual).
// norm.normalized may be input.value, and residual.grad may be output.grad. Both gradients are overwritten.
struct AddNorm {
  Variable input;        // [N, H]
  Parameter input_bias;  // [1, H], optional
  Dropout dropout;
  Tensor row_keys;    // [N, 1] u64, with dropout
  Variable residual;  // [N, H], optional
  LayerNorm norm;
  Variable output;  // [N, H]
};

// stream = dropout(input + input_bias) + residual, and output = norm(stream). It joins two halves of pre-norm layers.
//
// The residual's gradient is the stream's, so backward leaves both in stream.grad. It overwrites input.grad, which may
// be stream.grad if there is no dropout. stream.value may be input.value.
struct ResidualNorm {
  Variable input;        // [N, H]. Without it, forward takes the stream as it is, and finds the output again
  Parameter input_bias;  // [1, H], optional
  Dropout dropout;
  Tensor row_keys;                        // [N, 1] u64, with dropout
  Tensor residual;                        // [N, H]
  Variable stream;                        // [N, H]
  Write stream_grad = Write::accumulate;  // overwrite where no later op reads the stream
  Parameter gain;                         // [1, H]
  Parameter bias;                         // [1, H], optional
  float epsilon = 0;
  Tensor statistics;  // [N, 2] fp32, saved for backward: each row's mean, and the inverse of its deviation
  Variable output;    // [N, H]
};

// output = activation(the first half of a row) * its second half. With GELU this is GeGLU. Backward overwrites
// input.grad.
struct Gate {
  Variable input;                                // [N, 2I]
  Activation activation = Activation::gelu_erf;  // any but none
  Variable output;                               // [N, I]
};

// output[b] = the mean of sequence b's rows, or zeros for a filler. Backward overwrites all of input.grad.
struct MeanRows {
  Variable input;   // [N, H]
  Tensor offsets;   // [B + 1, 1] i32
  Variable output;  // [B or more, H]
};

// output[k] = input[indices[k]], or zeros for a filler. Backward overwrites all of input.grad.
struct GatherRows {
  Variable input;   // [N, H]
  Tensor indices;   // [K, 1] i32, no row twice
  Variable output;  // [K, H]
};

// Cross-entropy of input * weight^T + bias. Forward leaves the logits' gradient in `logits` for backward.
struct Classify {
  static constexpr int64_t kLogitAlignment = 16;

  Variable input;    // [N, H]; its gradient is overwritten
  Parameter weight;  // [V or more, H]: further rows only round the product's size up, and get a gradient of 0
  Parameter bias;    // [1, V], optional
  Tensor labels;     // [N, 1] i32; a negative label leaves its row out
  float gradient_scale = 1;
  Tensor logits;        // [N, V rounded up to kLogitAlignment]
  Tensor totals;        // [1, 2] f64, added to: the rows' summed loss, and how many had their label on top
  int64_t classes = 0;  // V, where there is no bias to give it. 0 means that every row of the weight is a class
  // The next op overwrites `logits`, so OpRunner runs this one's backward straight after its forward.
  bool backward_at_once = false;

  BERT_HOST_DEVICE int64_t class_count() const {
    if (bias.present()) return bias.master.cols;
    return classes > 0 ? classes : weight.working.rows;
  }
  // The product alone. The bias is added together with the softmax.
  Linear projection() const { return {input, weight, {}, {logits, logits}}; }
};

// output = dropout(input). Backward overwrites input.grad. The output may be the input.
struct Drop {
  Variable input;   // [N, H]
  Tensor row_keys;  // [N, 1] u64
  Dropout dropout;
  Variable output;  // [N, H]
};

// The mean of a start's and an end's cross-entropy, each over one sequence's tokens. Forward writes scores.grad.
struct SpanLoss {
  static constexpr int32_t kStart = 1;
  static constexpr int32_t kEnd = 2;

  Variable scores;  // [N, 2]: for each token as the start, and as the end
  Tensor offsets;   // [B + 1, 1] i32
  Tensor labels;    // [N, 1] i32: one row of each sequence has the bit kStart, and one has kEnd
  float gradient_scale = 1;
  Tensor total;  // [1, 1] f64, added to: the sequences' summed loss
};

// (score - target)^2. Forward writes scores.grad.
struct SquaredError {
  Variable scores;  // [N, 1]
  Tensor targets;   // [N, 1] fp32; a NaN, such as a filler's label, leaves its row out
  float gradient_scale = 1;
  Tensor total;  // [1, 1] f64, added to
};

// Each score's cross-entropy through a sigmoid. A row's loss is the mean over its labels. Forward writes scores.grad.
struct SigmoidLoss {
  Variable scores;  // [N, L]
  Tensor targets;   // [N, L] fp32, 0 or 1; a row of NaN is left out
  float gradient_scale = 1;
  Tensor totals;  // [1, 2] f64, added to: the rows' summed loss, and how many had every score on its target's side of 0
};

// The flat gradient and the moments leave frozen tensors out. A tensor lies this much earlier there than in the
// weights.
struct FrozenBefore {
  int64_t gradients = 0;
  int64_t moments = 0;
};

// A fixed slice of one parameter tensor. Norms are summed chunk by chunk, so they do not depend on how threads share
// the work.
struct UpdateChunk {
  static constexpr int32_t kMaxSize = 16384;

  int64_t offset;  // in the flat weights
  int32_t size;
  int32_t segment;
  FrozenBefore frozen{};

  BERT_HOST_DEVICE int64_t gradient_offset() const { return offset - frozen.gradients; }
  BERT_HOST_DEVICE int64_t moment_offset() const { return offset - frozen.moments; }
};

// One named parameter tensor.
struct UpdateSegment {
  int32_t first_chunk;
  int32_t chunk_count;
  float weight_decay;
  int32_t uses_trust_ratio;
};

// One step of LAMB, AdamW or StableAdamW: clip, moments, each tensor's step size, weights (master and working). It may
// destroy the gradients. If their norm is not finite, it changes nothing else.
struct Update {
  Parameter flat;        // [parameters, 1]
  Tensor first_moment;   // [parameters, 1] fp32
  Tensor second_moment;  // [parameters, 1] fp32
  Tensor chunks;         // [C, sizeof(UpdateChunk)] u8
  Tensor segments;       // [S, sizeof(UpdateSegment)] u8
  Tensor chunk_sums;     // [C, 2] f64, working space
  Tensor step_sizes;     // [S, 1] fp32, working space
  Tensor grad_norm;      // [1, 1] f64, written: before clipping and without the loss scale
  float learning_rate = 0;
  float beta1 = 0;
  float beta2 = 0;
  float one_minus_beta1 = 0;  // rounded from fp64: 1 - 0.999f is wrong in its fifth digit
  float one_minus_beta2 = 0;
  float first_correction = 1;  // 1 / (1 - beta1^k)
  float second_correction = 1;
  float epsilon = 0;
  float max_grad_norm = 0;  // 0 turns clipping off
  float loss_scale = 1;     // the gradients arrive multiplied by this
  // StableAdamW. A value's relative square is its gradient's square over its corrected second moment.
  bool is_stable = false;
  float least_second_moment = 0;  // in a relative square
  float peak_rate = 0;            // at which a weight loses the share weight_decay in a step. At 0, nothing decays

  BERT_HOST_DEVICE bool clips(double norm) const { return max_grad_norm > 0 && norm > max_grad_norm; }

  // What turns a stored gradient into an unscaled, clipped one.
  BERT_HOST_DEVICE float gradient_factor(double norm) const {
    const double clip = clips(norm) ? max_grad_norm / norm : 1.0;
    return static_cast<float>(clip / loss_scale);
  }

  BERT_HOST_DEVICE float step_size(const UpdateSegment& segment, double weight_norm, double direction_norm) const {
    if (segment.uses_trust_ratio == 0 || weight_norm == 0 || direction_norm == 0) return learning_rate;
    return static_cast<float>(learning_rate * weight_norm / direction_norm);
  }

  BERT_HOST_DEVICE int64_t size_of_tensor(const UpdateSegment& segment) const {
    const UpdateChunk* own = chunks.as<UpdateChunk>() + segment.first_chunk;
    return own[segment.chunk_count - 1].offset + own[segment.chunk_count - 1].size - own[0].offset;
  }

  // `rms` is the root of the mean of a tensor's relative squares.
  BERT_HOST_DEVICE float stable_step_size(double rms) const {
    return rms > 1 ? static_cast<float>(learning_rate / rms) : learning_rate;
  }

  // The share that each of a tensor's weights loses in a step of this size.
  BERT_HOST_DEVICE float stable_decay(const UpdateSegment& segment, double size) const {
    return peak_rate > 0 ? static_cast<float>(segment.weight_decay * size / peak_rate) : 0;
  }
};

// A sum of gradients in 64-bit fixed point. Whole numbers add up to the same bits in any order and any grouping.
struct ExactSum {
  static constexpr float kUnitsPerOne = 0x1p46F;

  Tensor gradient;       // [parameters, 1] fp32, an even count
  Tensor sums;           // [parameters + 1, 1] u64, in two's complement. The last is not 0 if a term was out of range
  float loss_scale = 1;  // a power of two, which the gradient has and the sums have not
  float max_term = 0;    // in units, and so small that no sum of all the terms can wrap

  // Returns false if the term is too large or not finite.
  BERT_HOST_DEVICE bool add(float term, uint64_t& sum) const {
    const float units = term * (kUnitsPerOne / loss_scale);
    const bool fits = units < max_term && units > -max_term;
    sum += static_cast<uint64_t>(static_cast<int64_t>(fits ? units : 0));
    return fits;
  }
  BERT_HOST_DEVICE float value_of(uint64_t sum) const {
    return static_cast<float>(static_cast<int64_t>(sum)) * (loss_scale / kUnitsPerOne);
  }
};

// The largest shapes that ops will be given, from which a back end sizes its working space.
struct ScratchShape {
  int64_t rows = 0;
  int64_t hidden = 0;
  int64_t widest_linear = 0;
  int64_t heads = 0;
  int64_t length = 0;
  int64_t classes = 0;
};

}  // namespace bert
