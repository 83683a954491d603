// The CPU as the judge of a GPU's results.
#pragma once

#include "backend/cpu_backend.h"

namespace bert {

// Calls `work` with a CPU back end.
template <class Work>
auto on_the_cpu(int threads, int64_t row_multiple, const Work& work) {
  DeviceTraits traits = CpuBackend::default_traits(threads, 0);
  traits.row_multiple = row_multiple;
  CpuBackend reference(threads, traits);
  return work(reference);
}

// Roundings add up from op to op. This is several times what they reach, so that a sound card is never refused.
inline double allowed_error(const DeviceTraits& gpu) { return gpu.dtype == DType::bf16 ? 0.1 : 0.02; }

}  // namespace bert
