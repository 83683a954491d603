// Linear on the CPU. The bias and the activation are applied to each piece of the product while it is in cache. So are
// the slope and the bias's sums of the input's tail, in backward.
#include "kernels/cpu/column_sums.h"
#include "kernels/cpu/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// It reads the stored values, so that it finds the same again in backward.
HWY_NOINLINE HWY_FLATTEN void activate_piece(const Linear& op, int64_t row, int64_t column, int64_t count) {
  with_type(op.output.value.dtype, [&]<class T>(T) HWY_ATTR {
    T* output = op.output.value.row<T>(row) + column;
    for_each_activated(op.activation, op.pre_activation.row<T>(row) + column, count,
                       [output](auto d, int64_t i, auto value, auto) HWY_ATTR { store(value, d, output + i); });
  });
}

void finish_forward(const Linear& op, const Tensor& product, const Part& place, const float* sums, int64_t stride) {
  const float* bias = op.bias.present() ? op.bias.master.as<float>() + place.column : nullptr;
  for (int64_t row = place.row; row < place.row + place.rows; ++row, sums += stride) {
    with_type(product.dtype, [&]<class T>(T) HWY_ATTR {
      T* to = product.row<T>(row) + place.column;
      if (bias == nullptr) return convert(sums, to, place.columns);
      for_each_vector(place.columns, [=](auto d, int64_t i)
                                         HWY_ATTR { store(hn::Add(load(d, sums + i), load(d, bias + i)), d, to + i); });
    });
    if (op.activation != Activation::none) activate_piece(op, row, place.column, place.columns);
  }
}

// Writes `grads` times the slope to a piece of the tensor, and adds it to `bias_sums`, which has the piece's width.
HWY_NOINLINE HWY_FLATTEN void finish_piece_backward(const LinearTail& tail, const Tensor& tensor, int64_t row,
                                                    int64_t column, int64_t count, const float* grads,
                                                    float* bias_sums) {
  with_type(tensor.dtype, [&]<class T>(T) HWY_ATTR {
    T* to = tensor.row<T>(row) + column;
    if (tail.activation == Activation::none) {
      add_rows(bias_sums, grads, bias_sums, count);
      return convert(grads, to, count);
    }
    const T* inputs = tail.pre_activation.row<T>(row) + column;
    for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(inputs + 2 * tensor.cols + i, 0, 2);
    for_each_activated(tail.activation, inputs, count, [=](auto d, int64_t i, auto, auto slope) HWY_ATTR {
      const auto grad = hn::Mul(load(d, grads + i), slope);
      store(grad, d, to + i);
      store(hn::Add(load(d, bias_sums + i), grad), d, bias_sums + i);
    });
  });
}

void finish_row_backward(const LinearTail& tail, const Tensor& grad, int64_t row, float* bias_sums, Room room) {
  const float* values = read_row(grad, row, room);
  if (tail.activation == Activation::none) return add_rows(bias_sums, values, bias_sums, grad.cols);
  finish_piece_backward(tail, grad, row, 0, grad.cols, values, bias_sums);
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(activate_piece);
HWY_EXPORT(finish_forward);
HWY_EXPORT(finish_piece_backward);
HWY_EXPORT(finish_row_backward);

namespace {

void multiply_with_tail(Product product, const LinearTail& tail, const Tensor& grad, const Context& context) {
  constexpr int64_t kRows = ColumnSums::kPartRows;
  auto* parts = Workspace(context, product_room_bytes(), ColumnSums::bytes(grad.rows, grad.cols)).shared<float>();
  const Finish finish = [&](const Part& place, const float* sums, int64_t stride) {
    float* bias_sums = parts + place.row / kRows * ColumnSums::stride(grad.cols) + place.column;
    if (place.row % kRows == 0) std::fill_n(bias_sums, place.columns, 0.0F);
    for (int64_t row = place.row; row < place.row + place.rows; ++row, sums += stride) {
      HWY_DYNAMIC_DISPATCH(finish_piece_backward)(tail, grad, row, place.column, place.columns, sums, bias_sums);
    }
  };
  product.finish = &finish;
  product.row_multiple = kRows;
  multiply("input's gradient", product, context);
  ColumnSums::add_parts(parts, ceil_div(grad.rows, kRows), grad.cols, {tail.bias_grad.as<float>()}, context);
}

}  // namespace

void forward(const Linear& op, const Context& context) {
  const Tensor& result = op.activation == Activation::none ? op.output.value : op.pre_activation;
  const Finish finish = [&](const Part& place, const float* sums, int64_t stride) {
    HWY_DYNAMIC_DISPATCH(finish_forward)(op, result, place, sums, stride);
  };
  Product product = forward_product(op.input.value, op.weight, result);
  if (op.bias.present() || op.activation != Activation::none) product.finish = &finish;
  multiply("dense layer", product, context);
}

void reactivate(const Linear& op, const Context& context) {
  for_each_row("activation again", op.output.value, context, [&](int64_t row) {
    HWY_DYNAMIC_DISPATCH(activate_piece)(op, row, 0, op.output.value.cols);
  });
}

void backward(const LinearTail& tail, const Tensor& grad, const Context& context) {
  if (!tail.present()) return;
  ColumnSums::add("dense layer's tail", grad, {tail.bias_grad.as<float>()}, context,
                  [&](int64_t row, float* sums, Room room) {
                    HWY_DYNAMIC_DISPATCH(finish_row_backward)(tail, grad, row, sums, room);
                  });
}

void backward(const Linear& op, const Context& context) {
  if (!op.reader_has_tail) backward(op.tail(), op.output.grad, context);
  add_weight_grad(op.output.grad, op.input.value, op.weight, context);
  const Product product = input_grad_product(op.output.grad, op.weight, op.input.grad, op.input_grad);
  if (op.input_tail.present()) return multiply_with_tail(product, op.input_tail, op.input.grad, context);
  multiply("input's gradient", product, context);
}

}  // namespace bert::cpu
#endif
