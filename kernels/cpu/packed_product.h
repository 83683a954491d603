// A blocked matrix product for AVX2, where oneDNN's is slow on narrow shapes. Each sum's order follows from the depth
// alone, so the result does not depend on the number of threads.
#pragma once

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

struct Factor {
  const float* data;
  int64_t stride;  // between the rows as they are stored
  bool is_transposed;

  const float* at(int64_t row, int64_t column) const {
    return is_transposed ? data + column * stride + row : data + row * stride + column;
  }
};

// result[rows, columns] (+)= left[rows, depth] * right[depth, columns]
struct Product {
  Factor left;
  Factor right;
  float* result;
  int64_t result_stride;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Write write;

  Product part(int64_t first_row, int64_t most_rows, int64_t first_column, int64_t most_columns) const;
};

// Whether this processor has AVX2 but no more, and the cache that the blocks are sized for.
bool suits_packed_product();
int64_t packed_product_scratch_bytes(const Context& context);
void multiply_packed(const Product& product, const Context& context);

}  // namespace bert::cpu
