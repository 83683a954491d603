// Gate on the CPU: one sweep each way.
#include "kernels/cpu/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gate.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

HWY_FLATTEN void gate_row(const Gate& op, int64_t row) {
  const int64_t width = op.output.value.cols;
  with_type(op.input.value.dtype, [&]<class T>(T) HWY_ATTR {
    const T* input = op.input.value.row<T>(row);
    T* output = op.output.value.row<T>(row);
    for_each_activated(op.activation, input, width, [=](auto d, int64_t i, auto value, auto) HWY_ATTR {
      store(hn::Mul(value, load(d, input + width + i)), d, output + i);
    });
  });
}

HWY_FLATTEN void gate_row_backward(const Gate& op, int64_t row) {
  const int64_t width = op.output.value.cols;
  with_type(op.input.value.dtype, [&]<class T>(T) HWY_ATTR {
    const T* input = op.input.value.row<T>(row);
    const T* output_grad = op.output.grad.row<T>(row);
    T* input_grad = op.input.grad.row<T>(row);
    for_each_activated(op.activation, input, width, [=](auto d, int64_t i, auto value, auto slope) HWY_ATTR {
      const auto grad = load(d, output_grad + i);
      store(hn::Mul(hn::Mul(grad, slope), load(d, input + width + i)), d, input_grad + i);
      store(hn::Mul(grad, value), d, input_grad + width + i);
    });
  });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(gate_row);
HWY_EXPORT(gate_row_backward);

void forward(const Gate& op, const Context& context) {
  for_each_row("gate", op.output.value, context, [&](int64_t row) { HWY_DYNAMIC_DISPATCH(gate_row)(op, row); });
}

void backward(const Gate& op, const Context& context) {
  for_each_row("gate's backward", op.output.value, context, [&](int64_t row) {
    HWY_DYNAMIC_DISPATCH(gate_row_backward)(op, row);
  });
}

}  // namespace bert::cpu
#endif
