// Matrix products. The result is cut into parts, and one thread does a whole part, in fp32 or in bf16. A sum's order
// follows from the depth alone, unless multiply() also cuts the depth.
#pragma once

#include <functional>

#include "kernels/cpu/parallel.h"

namespace bert::cpu {

// A matrix in fp32 or bf16.
struct Matrix {
  void* data;
  DType dtype;
  int64_t stride;  // between the rows as they are stored
  bool is_transposed = false;

  static Matrix of(const Tensor& tensor) { return {tensor.data, tensor.dtype, tensor.cols}; }
  Matrix transposed() const { return {data, dtype, stride, !is_transposed}; }
  template <class T>
  T* at(int64_t row, int64_t column) const {
    return static_cast<T*>(data) + (is_transposed ? column * stride + row : row * stride + column);
  }
};

// A rectangle of a product's result.
struct Part {
  int64_t row, rows;
  int64_t column, columns;
};

// Takes finished sums in fp32 while they are in cache, and must write them to the result, where they may already lie.
// A part's rows arrive in order, and a call does not cross a multiple of 96 rows from the part's first.
using Finish = std::function<void(const Part& place, const float* sums, int64_t stride)>;

// result[rows, columns] (+)= left[rows, depth] * right[depth, columns]
struct Product {
  DType precision;  // in bf16, factors are rounded as they are read. In fp32, all three matrices are fp32
  Matrix left, right, result;
  int64_t rows, columns, depth;
  Write write;
  const Bf16* packed_right = nullptr;  // optional: what pack_right() has made of `right`
  const Finish* finish = nullptr;      // optional, and only to overwrite
  int64_t row_multiple = 1;            // of a part's first row
};

void multiply(const char* name, const Product& product, const Context& context);
int64_t product_room_bytes();
// The shared working space that multiply() may need.
int64_t split_depth_bytes(const Context& context);

// The parts that suit a kernel.
struct PartLimits {
  int64_t row_multiple, column_multiple;
  int64_t most_rows, most_columns;
  // Of reading and packing one value of each factor, in multiply-adds.
  int64_t left_cost, right_cost;
};

namespace fp32 {
PartLimits part_limits(const Product& product);
int64_t room_bytes();
void multiply_part(const Product& product, const Part& part, Room room);
}  // namespace fp32

namespace bf16 {
PartLimits part_limits(const Product& product);
int64_t room_bytes();
void multiply_part(const Product& product, const Part& part, Room room);
// Copies right[depth, columns] into the order in which products read it. Both sizes are padded to at most a multiple
// of 64.
void pack_right(const Matrix& right, int64_t depth, int64_t columns, Bf16* packed, const Context& context);
}  // namespace bf16

}  // namespace bert::cpu
