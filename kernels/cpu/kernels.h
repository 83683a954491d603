// The CPU kernels. They work in fp32, share their work among OpenMP threads, and use the widest vectors that the
// processor is found to have at run time. Every call has finished when it returns.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/ops.h"

namespace bert::cpu {

// All that a kernel needs besides its op. The back end owns one. The kernels keep no state of their own, and neither
// read nor change the process's OpenMP settings, so several contexts can be in use side by side.
struct Context {
  int threads = 1;
  // Cuts products into tiles by their shape alone, so that no result depends on `threads`. It is a little slower.
  bool fixed_tiles = false;
  Tensor scratch;

  // Returns the working space, which any op may overwrite. Fails if it was planned for smaller shapes.
  void* take(int64_t bytes) const;
};

// Starts the calling thread's workers if they are not running, and keeps signals away from them.
void prepare_workers(const Context& context);
// The instruction set that the kernels run in, such as "AVX2".
std::string vector_instructions();
// The working space that ops up to this shape need. It grows with the number of threads.
int64_t scratch_bytes(const ScratchShape& shape, const Context& context);
int64_t attention_scratch_bytes(int64_t length, int64_t head_size, const Context& context);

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

void backward(const LinearTail& tail, const Tensor& grad, const Context& context);
void reactivate(const Linear& op, const Context& context);
void update(const Update& op, const Context& context);
void add_exactly(const ExactSum& op, const Context& context);
void round_sums(const ExactSum& op, const Context& context);
void copy(void* destination, const void* source, int64_t bytes, const Context& context);
void zero(const Tensor& tensor, const Context& context);

}  // namespace bert::cpu
