// The threads first take equal runs of the parts. Then they take pieces of the columns, and add up the parts for each.
#include "kernels/cpu/column_sums.h"

#include <algorithm>

namespace bert::cpu {

void ColumnSums::add(int64_t rows, int64_t width, std::initializer_list<float*> targets, const Context& context,
                     const PartFunction& sum_part) {
  // An even count, so that two threads get equal shares.
  const int64_t parts = std::min(round_up(ceil_div(rows, 32), 2), kMaxParts);
  const int64_t stride = round_up(width * std::ssize(targets), 16);
  auto* sums = static_cast<float*>(context.take(bytes(stride)));
#pragma omp parallel num_threads(context.threads)
  {
#pragma omp for schedule(static)
    for (int64_t part = 0; part < parts; ++part) {
      std::fill_n(sums + part * stride, stride, 0.0F);
      sum_part(rows * part / parts, rows * (part + 1) / parts, sums + part * stride);
    }
    constexpr int64_t kPiece = 128;
#pragma omp for schedule(static)
    for (int64_t first = 0; first < width; first += kPiece) {
      const int64_t end = std::min(first + kPiece, width);
      for (int64_t index = 0; index < std::ssize(targets); ++index) {
        float* target = targets.begin()[index];
        for (int64_t part = 0; target != nullptr && part < parts; ++part) {
          const float* source = sums + part * stride + index * width;
          for (int64_t column = first; column < end; ++column) target[column] += source[column];
        }
      }
    }
  }
}

}  // namespace bert::cpu
