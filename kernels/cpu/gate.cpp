// Gate on the CPU: one sweep each way, with an equal run of rows for each thread.
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gate.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

HWY_FLATTEN void gate_row(const Gate& op, int64_t row) {
  const int64_t width = op.output.value.cols;
  const float* input = op.input.value.row<float>(row);
  float* output = op.output.value.row<float>(row);
  for_each_activated(op.activation, input, width, [=](auto d, int64_t i, auto value, auto) HWY_ATTR {
    hn::StoreU(hn::Mul(value, hn::LoadU(d, input + width + i)), d, output + i);
  });
}

HWY_FLATTEN void gate_row_backward(const Gate& op, int64_t row) {
  const int64_t width = op.output.value.cols;
  const float* input = op.input.value.row<float>(row);
  const float* output_grad = op.output.grad.row<float>(row);
  float* input_grad = op.input.grad.row<float>(row);
  for_each_activated(op.activation, input, width, [=](auto d, int64_t i, auto value, auto slope) HWY_ATTR {
    const auto grad = hn::LoadU(d, output_grad + i);
    hn::StoreU(hn::Mul(hn::Mul(grad, slope), hn::LoadU(d, input + width + i)), d, input_grad + i);
    hn::StoreU(hn::Mul(grad, value), d, input_grad + width + i);
  });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(gate_row);
HWY_EXPORT(gate_row_backward);

void forward(const Gate& op, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.output.value.rows; ++row) HWY_DYNAMIC_DISPATCH(gate_row)(op, row);
}

void backward(const Gate& op, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.output.value.rows; ++row) HWY_DYNAMIC_DISPATCH(gate_row_backward)(op, row);
}

}  // namespace bert::cpu
#endif
