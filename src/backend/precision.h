#pragma once

#include <array>

#include "core/tensor.h"

namespace bert {

// Of activations and products. Master weights, their gradients and all statistics are fp32 in each.
enum class Precision { fp32, tf32, bf16, fp16 };

inline const char* name_of(Precision precision) {
  return std::array{"fp32", "tf32", "bf16", "fp16"}.at(static_cast<size_t>(precision));
}

inline DType dtype_of(Precision precision) {
  return std::array{DType::f32, DType::f32, DType::bf16, DType::f16}.at(static_cast<size_t>(precision));
}

// `generation` is 80 for sm_80.
inline bool runs_on(Precision precision, int generation) {
  return generation >= 80 || precision == Precision::fp32 || precision == Precision::fp16;
}

}  // namespace bert
