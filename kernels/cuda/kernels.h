// The CUDA kernels as the host calls them. Every call only queues work on the context's stream. No kernel uses a
// floating-point atomic, so the same call always gives the same bits. The calls do not check shapes: kernels/limits.h
// says what they take.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/limits.h"
#include "kernels/ops.h"
#include "kernels/tactics.h"

namespace bert::cuda {

class Matmul;
class SecondStream;

constexpr int64_t kPartialSums = 2 << 20;  // floats of working space for sums over rows

// All that a kernel needs besides its op. The back end owns one.
struct Context {
  cudaStream_t stream = nullptr;
  Matmul* matmul = nullptr;
  int code_generation = 0;   // of the kernels that run, such as 80; it may be older than the card
  int max_shared_bytes = 0;  // per block
  Tensor scratch;
  Tactics tactics;
  SecondStream* second_stream = nullptr;  // needed only if the tactics use it

  // Returns the working space, which any op may overwrite. Fails if it was planned for smaller shapes.
  void* take(int64_t bytes) const;
};

// Finds the generation of the code that this binary holds for the current GPU. The status says if there is none.
cudaError_t find_code_generation(int& generation);
// Whether Tactics::one_kernel_attention has any effect on sequences of up to this length.
bool has_one_kernel_backward(DType dtype, int64_t head_size, int64_t length, const Context& context);
// The working space that ops up to this shape need.
int64_t scratch_bytes(const ScratchShape& shape);

void forward(const Embed& op, const Context& context);
void backward(const Embed& op, const Context& context);
void forward(const Linear& op, const Context& context);
void backward(const Linear& op, const Context& context);
void forward(const Attention& op, const Context& context);
void backward(const Attention& op, const Context& context);
void forward(const AddNorm& op, const Context& context);
void backward(const AddNorm& op, const Context& context);
void forward(const ResidualNorm& op, const Context& context);
void backward(const ResidualNorm& op, const Context& context);
void forward(const Gate& op, const Context& context);
void backward(const Gate& op, const Context& context);
void forward(const MeanRows& op, const Context& context);
void backward(const MeanRows& op, const Context& context);
void forward(const GatherRows& op, const Context& context);
void backward(const GatherRows& op, const Context& context);
void forward(const Classify& op, const Context& context);
void backward(const Classify& op, const Context& context);
void forward(const Drop& op, const Context& context);
void backward(const Drop& op, const Context& context);
void forward(const SpanLoss& op, const Context& context);
inline void backward(const SpanLoss& /*op*/, const Context& /*context*/) {}
void forward(const SquaredError& op, const Context& context);
inline void backward(const SquaredError& /*op*/, const Context& /*context*/) {}
void forward(const SigmoidLoss& op, const Context& context);
inline void backward(const SigmoidLoss& /*op*/, const Context& /*context*/) {}

void backward(const LinearTail& tail, const Tensor& grad, const Context& context);
// One of a dense layer's products, with what its kind fuses: the bias, or GELU, or GELU's slope and that bias's
// gradient.
void multiply(ProductKind kind, const Linear& op, const Context& context);
void reactivate(const Linear& op, const Context& context);
void update(const Update& op, const Context& context);
void refresh_weights(const Parameter& flat, const Context& context);
void round_to_16_bits(const Tensor& wide, const Tensor& narrow, const Context& context);
void widen_bf16(const Tensor& narrow, const Tensor& wide, const Context& context);
void add_exactly(const ExactSum& op, const Context& context);
void round_sums(const ExactSum& op, const Context& context);
void copy(const Tensor& destination, const Tensor& source, const Context& context);
void zero(const Tensor& tensor, const Context& context);

}  // namespace bert::cuda
