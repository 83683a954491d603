// The precisions that a run can train in. The CUDA benchmark includes this header, so it is C++17.
#pragma once

#include "core/tensor.h"

namespace bert {

// It applies to activations and products. Master weights, their gradients and all statistics are always fp32.
enum class Precision { fp32, tf32, bf16, fp16 };

struct PrecisionFacts {
  const char* name;
  DType dtype;           // in which activations are stored
  int first_generation;  // of the GPUs that have it, such as 80 for sm_80
};

inline PrecisionFacts facts_of(Precision precision) {
  switch (precision) {
    case Precision::fp32:
      return {"fp32", DType::f32, 0};
    case Precision::tf32:
      return {"tf32", DType::f32, 80};
    case Precision::bf16:
      return {"bf16", DType::bf16, 80};
    case Precision::fp16:
      return {"fp16", DType::f16, 0};
  }
  __builtin_unreachable();
}

inline const char* name_of(Precision precision) { return facts_of(precision).name; }
inline DType dtype_of(Precision precision) { return facts_of(precision).dtype; }
inline bool runs_on(Precision precision, int generation) { return generation >= facts_of(precision).first_generation; }

}  // namespace bert
