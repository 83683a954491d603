// The threads first take the parts. Then they take pieces of the columns, and add up the parts for each.
#include "kernels/cpu/column_sums.h"

#include <algorithm>

namespace bert::cpu {
namespace {

// Few rows make shorter parts, so that there are still enough to share.
int64_t part_count(int64_t rows) {
  return std::max(std::min<int64_t>(ceil_div(rows, 16), 128), ceil_div(rows, ColumnSums::kPartRows));
}

}  // namespace

int64_t ColumnSums::bytes(int64_t rows, int64_t total_width) {
  return part_count(rows) * stride(total_width) * int64_t{sizeof(float)};
}

void ColumnSums::add(const char* name, const Tensor& tensor, Targets targets, const Context& context,
                     const RowFunction& sum_row) {
  const int64_t parts = part_count(tensor.rows);
  const int64_t step = stride(tensor.cols * std::ssize(targets));
  const Workspace space(context, row_room_bytes(tensor), bytes(tensor.rows, step));
  for_each_task(name, parts, context, [&](int64_t part, int thread) {
    float* sums = space.shared<float>() + part * step;
    std::fill_n(sums, step, 0.0F);
    for (int64_t row = tensor.rows * part / parts; row < tensor.rows * (part + 1) / parts; ++row) {
      sum_row(row, sums, space.room(thread));
    }
  });
  add_parts(space.shared<float>(), parts, tensor.cols, targets, context);
}

void ColumnSums::add_parts(const float* sums, int64_t parts, int64_t width, Targets targets, const Context& context) {
  const int64_t step = stride(width * std::ssize(targets));
  const int64_t piece = column_piece(width, context);
  for_each_task("column sums", ceil_div(width, piece), context, [&](int64_t task, int /*thread*/) {
    const int64_t end = std::min((task + 1) * piece, width);
    for (int64_t index = 0; index < std::ssize(targets); ++index) {
      float* target = targets.begin()[index];
      for (int64_t part = 0; target != nullptr && part < parts; ++part) {
        const float* source = sums + part * step + index * width;
        for (int64_t column = task * piece; column < end; ++column) target[column] += source[column];
      }
    }
  });
}

}  // namespace bert::cpu
