// The CPU as the judge of a GPU's results.
#pragma once

#include <omp.h>

#include "backend/cpu_backend.h"

namespace bert {

// Calls `work` with a CPU back end, and then gives the process its own thread count back.
template <class Work>
auto on_the_cpu(int threads, int64_t row_multiple, const Work& work) {
  DeviceTraits traits = CpuBackend::default_traits(threads, 0);
  traits.row_multiple = row_multiple;
  const int own_threads = omp_get_max_threads();
  CpuBackend reference(threads, traits);
  auto result = work(reference);
  cpu::set_threads(own_threads);
  return result;
}

// Roundings add up from op to op. This is several times what they reach, so that a sound card is never refused.
inline double allowed_error(const DeviceTraits& gpu) { return gpu.dtype == DType::bf16 ? 0.1 : 0.02; }

}  // namespace bert
