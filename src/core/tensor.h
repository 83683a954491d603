// The one type that names a piece of a device's memory, and the number formats that it may hold.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/host_device.h"

namespace bert {

enum class DType : int32_t { f32, f16, bf16, f64, i32, u64, u8 };

BERT_HOST_DEVICE constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::u8:
      return 1;
    case DType::f16:
    case DType::bf16:
      return 2;
    case DType::f32:
    case DType::i32:
      return 4;
    case DType::f64:
    case DType::u64:
      return 8;
  }
  __builtin_unreachable();
}

BERT_HOST_DEVICE constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
BERT_HOST_DEVICE constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

// A view of a dense row-major matrix in a back end's memory. It owns nothing.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::f32;
  int64_t rows = 0;
  int64_t cols = 0;

  // An op marks an optional tensor as absent by leaving it empty.
  BERT_HOST_DEVICE bool present() const { return data != nullptr; }
  BERT_HOST_DEVICE int64_t size() const { return rows * cols; }
  BERT_HOST_DEVICE int64_t bytes() const { return size() * size_of(dtype); }

  template <class T>
  BERT_HOST_DEVICE T* as() const {
    return static_cast<T*>(data);
  }
  template <class T>
  BERT_HOST_DEVICE T* row(int64_t index) const {
    return as<T>() + index * cols;
  }

  // The elements from `offset` on, seen as a matrix of another shape.
  Tensor view(int64_t offset, int64_t new_rows, int64_t new_cols) const {
    // Integer arithmetic, because a dry arena's addresses point at nothing.
    const uintptr_t address = reinterpret_cast<uintptr_t>(data) + offset * size_of(dtype);
    return {reinterpret_cast<void*>(address), dtype, new_rows, new_cols};
  }
  Tensor row_range(int64_t first, int64_t count) const { return view(first * cols, count, cols); }
  Tensor first_rows(int64_t count) const { return row_range(0, count); }
};

}  // namespace bert
