// Embed on the CPU: the three lookups, LayerNorm and dropout, all done to one row while it is in cache.
//
// In backward many tokens add to the same row of a table, so there the threads take different columns of every row.
#include <algorithm>
#include <tuple>

#include "kernels/cpu/column_sums.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/embed.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/dropout-inl.h"
#include "kernels/cpu/layer_norm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

void embed_row(const Embed& op, int64_t row, Room room) {
  const int64_t width = op.output.value.cols;
  float* output = blank_row(op.output.value, row, room);
  const int32_t token = op.tokens.as<int32_t>()[row];
  if (token < 0) {
    std::fill_n(output, width, 0.0F);
    return write_row(output, op.output.value, row);
  }
  float* sum = blank_row(op.norm.normalized, row, room);
  std::copy_n(op.word_table.master.row<float>(token), width, sum);
  const auto look_up = [&](const Parameter& table, const Tensor& indices) HWY_ATTR {
    if (table.present()) add_rows(sum, table.master.row<float>(indices.as<int32_t>()[row]), sum, width);
  };
  look_up(op.type_table, op.types);
  look_up(op.position_table, op.positions);
  normalize_row(op.norm, row, sum, output);
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], output, width);
  write_row(output, op.output.value, row);
}

// Leaves the gradient of the lookups' sum in output.grad.
void embed_row_backward(const Embed& op, int64_t row, float* sums, Room room) {
  float* grad = read_row(op.output.grad, row, room);
  if (op.dropout.active()) drop_channels(op.dropout, op.row_keys.as<uint64_t>()[row], grad, op.output.grad.cols);
  normalize_row_backward(op.norm, row, grad, grad, sums, room);
  write_row(grad, op.output.grad, row);
}

// Adds some columns of every row to a table, but for the rows whose index is `skipped`.
void add_to_table(const Tensor& grads, const Tensor& table, const int32_t* indices, int32_t skipped, int64_t column,
                  int64_t count) {
  with_type(grads.dtype, [&]<class T>(T) HWY_ATTR {
    for (int64_t row = 0; row < grads.rows; ++row) {
      if (indices[row] != skipped) add_to(table.row<float>(indices[row]) + column, grads.row<T>(row) + column, count);
    }
  });
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(embed_row);
HWY_EXPORT(embed_row_backward);
HWY_EXPORT(add_to_table);

void forward(const Embed& op, const Context& context) {
  for_each_row("embeddings", op.output.value, context, [&](int64_t row, Room room) {
    HWY_DYNAMIC_DISPATCH(embed_row)(op, row, room);
  });
}

void backward(const Embed& op, const Context& context) {
  const Tensor grads = op.output.grad.first_rows(op.rows_by_token.rows);
  ColumnSums::add("embeddings' backward", grads, {op.norm.gain.grad.as<float>(), op.norm.bias.grad.as<float>()},
                  context, [&](int64_t row, float* sums, Room room) {
                    HWY_DYNAMIC_DISPATCH(embed_row_backward)(op, row, sums, room);
                  });
  const std::tuple<Tensor, Tensor, int32_t> tables[] = {{op.word_table.grad, op.tokens, op.padding_token},
                                                        {op.position_table.grad, op.positions, Embed::kUncounted},
                                                        {op.type_table.grad, op.types, Embed::kUncounted}};
  const int64_t piece = column_piece(grads.cols, context);
  for_each_task("tables' gradient", 3 * ceil_div(grads.cols, piece), context, [&](int64_t task, int /*thread*/) {
    const auto& [table, indices, skipped] = tables[task % 3];
    if (!table.present()) return;
    const int64_t column = task / 3 * piece;
    const auto kernel = HWY_DYNAMIC_DISPATCH(add_to_table);
    kernel(grads, table, indices.as<int32_t>(), skipped, column, std::min(piece, grads.cols - column));
  });
}

}  // namespace bert::cpu
#endif
