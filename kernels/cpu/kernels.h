// The CPU kernels. They store activations in fp32 or bf16, compute in fp32, share their work among OpenMP threads, and
// use the widest vectors that the processor is found to have at run time. Every call has finished when it returns.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "kernels/ops.h"

namespace bert::cpu {

using Bf16 = uint16_t;
using Task = std::function<void(int64_t index, int thread)>;
using LoopRunner = std::function<void(const char* name, int64_t count, const Task& task)>;

// All that a kernel needs besides its op. The back end owns one. The kernels keep nothing but oneDNN's compiled code,
// and leave the process's OpenMP settings as they were, so several contexts can be in use side by side.
struct Context {
  int threads = 1;
  // Cuts work by its shape alone, so that no result depends on `threads`. It is a little slower.
  bool fixed_tiles = false;
  Tensor scratch;  // any op may overwrite it
  // Optional. It runs each loop's tasks in place of the threads, which lets one core count the work of many.
  LoopRunner run_loop;
};

// Starts the calling thread's workers if they are not running, and keeps signals away from them.
void prepare_workers(const Context& context);
// The instruction set that the kernels run in, such as "AVX2".
std::string vector_instructions();
// What multiplies bf16: "AMX" or "AVX512-BF16". It is empty if nothing does, and then bf16 is slower than fp32.
std::string_view bf16_instructions();
// Whether this build's oneDNN is new enough to use such instructions.
bool has_bf16_library();
// The working space that ops up to this shape need. It grows with the number of threads.
int64_t scratch_bytes(const ScratchShape& shape, const Context& context);
int64_t attention_room_bytes(int64_t length, int64_t head_size);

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
void reactivate(const Linear& op, const Context& context);
// Fills weight.packed from weight.master.
void pack(const Parameter& weight, const Context& context);
void update(const Update& op, const Context& context);
void add_exactly(const ExactSum& op, const Context& context);
void round_sums(const ExactSum& op, const Context& context);
void copy(void* destination, const void* source, int64_t bytes, const Context& context);
void zero(const Tensor& tensor, const Context& context);

}  // namespace bert::cpu
