// Linear on the CPU: the product, and then the bias and the activation in one sweep, with an equal run of rows for each
// thread. In backward, one sweep applies the activation's slope and sums the bias's gradient, and the threads take the
// parts that ColumnSums cuts.
#include "kernels/cpu/column_sums.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

HWY_FLATTEN void activate_row(const Linear& op, int64_t row) {
  float* output = op.output.value.row<float>(row);
  for_each_activated(op.activation, op.pre_activation.row<float>(row), op.output.value.cols,
                     [output](auto d, int64_t i, auto value, auto) HWY_ATTR { hn::StoreU(value, d, output + i); });
}

void finish_row(const Linear& op, const Tensor& product, int64_t row) {
  float* values = product.row<float>(row);
  if (op.bias.present()) add_rows(values, op.bias.master.as<float>(), values, product.cols);
  if (op.activation != Activation::none) activate_row(op, row);
}

HWY_FLATTEN void finish_rows_backward(const LinearTail& tail, const Tensor& grads, int64_t first, int64_t end,
                                      float* bias_sums) {
  const int64_t width = grads.cols;
  for (int64_t row = first; row < end; ++row) {
    float* grad = grads.row<float>(row);
    if (tail.activation != Activation::none) {
      for_each_activated(tail.activation, tail.pre_activation.row<float>(row), width,
                         [grad](auto d, int64_t i, auto, auto slope)
                             HWY_ATTR { hn::StoreU(hn::Mul(hn::LoadU(d, grad + i), slope), d, grad + i); });
    }
    if (tail.bias_grad.present()) add_rows(bias_sums, grad, bias_sums, width);
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(activate_row);
HWY_EXPORT(finish_row);
HWY_EXPORT(finish_rows_backward);

void forward(const Linear& op, const Context& context) {
  const Tensor& product = op.activation == Activation::none ? op.output.value : op.pre_activation;
  project(op.input.value, op.weight, product, context);
  if (!op.bias.present() && op.activation == Activation::none) return;
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < product.rows; ++row) HWY_DYNAMIC_DISPATCH(finish_row)(op, product, row);
}

void reactivate(const Linear& op, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.output.value.rows; ++row) HWY_DYNAMIC_DISPATCH(activate_row)(op, row);
}

void backward(const LinearTail& tail, const Tensor& grad, const Context& context) {
  if (!tail.present()) return;
  ColumnSums::add(grad.rows, grad.cols, {tail.bias_grad.as<float>()}, context,
                  [&](int64_t first, int64_t end, float* sums) {
                    HWY_DYNAMIC_DISPATCH(finish_rows_backward)(tail, grad, first, end, sums);
                  });
}

void backward(const Linear& op, const Context& context) {
  if (!op.reader_has_tail) backward(op.tail(), op.output.grad, context);
  project_backward(op.input, op.weight, op.output.grad, op.input_grad, context);
  backward(op.input_tail, op.input.grad, context);
}

}  // namespace bert::cpu
#endif
