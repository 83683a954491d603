// Classify on the CPU: the product, and then the bias, softmax, loss and logits' gradient while each row is in cache.
//
// In forward the threads take rows, and one then adds up their losses in order. For the bias's gradient each thread
// takes some of the columns, so no two add to the same value.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/classify.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// Writes the row's loss, and whether its label came out on top, to `result`.
HWY_INLINE void logits_to_gradient(const Classify& op, int32_t label, float* logits, double* result) {
  const int64_t classes = op.class_count();
  std::fill(logits + classes, logits + op.weight.master.rows, 0.0F);
  if (label < 0) {
    std::fill_n(logits, classes, 0.0F);
    result[0] = result[1] = 0;
    return;
  }
  if (op.bias.present()) add_rows(logits, op.bias.master.as<float>(), logits, classes);
  const float top = max_of(logits, classes);
  const float chosen = logits[label];
  result[1] = chosen == top && std::find(logits, logits + label, top) == logits + label ? 1 : 0;
  const float sum = exponentiate(logits, top, classes);
  result[0] = std::log(double{sum}) + (double{top} - chosen);
  scale_row(logits, op.gradient_scale / sum, logits, classes);
  logits[label] -= op.gradient_scale;
}

void classify_row(const Classify& op, int64_t row, double* result, Room room) {
  float* logits = read_row(op.logits, row, room);
  logits_to_gradient(op, op.labels.as<int32_t>()[row], logits, result);
  write_row(logits, op.logits, row);
}

void add_to_bias(const Classify& op, int64_t column, int64_t count) {
  float* grad = op.bias.grad.as<float>() + column;
  with_type(op.logits.dtype, [&]<class T>(T) HWY_ATTR {
    for (int64_t row = 0; row < op.logits.rows; ++row) add_to(grad, op.logits.row<T>(row) + column, count);
  });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(classify_row);
HWY_EXPORT(add_to_bias);

void forward(const Classify& op, const Context& context) {
  const int64_t rows = op.logits.rows;
  multiply("logits", forward_product(op.input.value, op.weight, op.logits), context);
  const Workspace space(context, Room::bytes_for<float>(op.logits.cols), rows * 2 * int64_t{sizeof(double)});
  auto* results = space.shared<double>();
  for_each_run("softmax", rows, op.logits.cols, context, [&](int64_t first, int64_t end, int thread) {
    for (int64_t row = first; row < end; ++row)
      HWY_DYNAMIC_DISPATCH(classify_row)(op, row, results + 2 * row, space.room(thread));
  });
  for (int64_t i = 0; i < 2 * rows; ++i) op.totals.as<double>()[i % 2] += results[i];
}

void backward(const Classify& op, const Context& context) {
  const int64_t biases = op.bias.grad.present() ? op.class_count() : 0;
  const int64_t piece = column_piece(biases, context);
  for_each_task("logits' bias", ceil_div(biases, piece), context, [&](int64_t task, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(add_to_bias)(op, task * piece, std::min(piece, biases - task * piece));
  });
  add_weight_grad(op.logits, op.input.value, op.weight, context);
  multiply("logits' backward", input_grad_product(op.logits, op.weight, op.input.grad, Write::overwrite), context);
}

}  // namespace bert::cpu
#endif
