// Embed on the CPU: the three lookups, LayerNorm and dropout, all done to one row while it is in cache.
//
// In forward each thread takes an equal run of rows. In backward many tokens add to the same row of a table, so there
// the threads take different columns of every row.
#include <algorithm>

#include "kernels/cpu/column_sums.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/embed.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/layer_norm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

void embed_row(const Embed& op, int64_t row) {
  const int64_t width = op.output.value.cols;
  float* output = op.output.value.row<float>(row);
  const int32_t token = op.tokens.as<int32_t>()[row];
  if (token < 0) {
    std::fill_n(output, width, 0.0F);
    return;
  }
  float* sum = op.norm.normalized.row<float>(row);
  std::copy_n(op.word_table.master.row<float>(token), width, sum);
  const auto look_up = [&](const Parameter& table, const Tensor& indices) HWY_ATTR {
    if (table.present()) add_rows(sum, table.master.row<float>(indices.as<int32_t>()[row]), sum, width);
  };
  look_up(op.type_table, op.types);
  look_up(op.position_table, op.positions);
  normalize_row(op.norm, row, output);
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], output, width);
}

// Leaves the gradient of the lookups' sum in output.grad.
void embed_rows_backward(const Embed& op, int64_t first, int64_t end, float* sums) {
  for (int64_t row = first; row < end; ++row) {
    float* grad = op.output.grad.row<float>(row);
    if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], grad, op.output.grad.cols);
    normalize_row_backward(op.norm, row, grad, grad, sums);
  }
}

// Adds some columns of every row to the tables. Threads take different columns, so they never collide.
void add_to_tables(const Embed& op, int64_t column, int64_t count) {
  for (int64_t row = 0; row < op.rows_by_token.rows; ++row) {
    const float* grad = op.output.grad.row<float>(row) + column;
    const auto add_to = [&](const Parameter& table, int32_t index) HWY_ATTR {
      if (!table.grad.present() || index == Embed::kUncounted) return;
      float* target = table.grad.row<float>(index) + column;
      add_rows(target, grad, target, count);
    };
    const int32_t token = op.tokens.as<int32_t>()[row];
    if (token != op.padding_token) add_to(op.word_table, token);
    add_to(op.position_table, op.positions.as<int32_t>()[row]);
    add_to(op.type_table, op.types.as<int32_t>()[row]);
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(embed_row);
HWY_EXPORT(embed_rows_backward);
HWY_EXPORT(add_to_tables);

void forward(const Embed& op, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t row = 0; row < op.tokens.rows; ++row) HWY_DYNAMIC_DISPATCH(embed_row)(op, row);
}

void backward(const Embed& op, const Context& context) {
  const int64_t width = op.output.grad.cols;
  ColumnSums::add(op.rows_by_token.rows, width, {op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>()}, context,
                  [&](int64_t first, int64_t end, float* sums) {
                    HWY_DYNAMIC_DISPATCH(embed_rows_backward)(op, first, end, sums);
                  });
  constexpr int64_t kColumns = 64;
#pragma omp parallel for num_threads(context.threads) schedule(static)
  for (int64_t column = 0; column < width; column += kColumns) {
    HWY_DYNAMIC_DISPATCH(add_to_tables)(op, column, std::min(kColumns, width - column));
  }
}

}  // namespace bert::cpu
#endif
