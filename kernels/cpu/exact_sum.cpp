// The fixed-point sums of reproducible runs, on the CPU.
#include <atomic>
#include <cmath>

#include "kernels/cpu/parallel.h"

namespace bert::cpu {

void add_exactly(const ExactSum& op, const Context& context) {
  float* gradient = op.gradient.as<float>();
  auto* sums = op.sums.as<uint64_t>();
  const int64_t count = op.gradient.size();
  for_each_run("exact sums", count, 1, context, [&](int64_t first, int64_t end, int /*thread*/) {
    const ExactSum rule = op;  // a copy cannot alias the stores
    bool all_fit = true;
    for (int64_t i = first; i < end; ++i) {
      all_fit = rule.add(gradient[i], sums[i]) && all_fit;
      gradient[i] = 0;
    }
    if (!all_fit) std::atomic_ref(sums[count]).store(1);
  });
}

void round_sums(const ExactSum& op, const Context& context) {
  float* gradient = op.gradient.as<float>();
  const auto* sums = op.sums.as<uint64_t>();
  const int64_t count = op.gradient.size();
  for_each_run("exact sums", count, 1, context, [&](int64_t first, int64_t end, int /*thread*/) {
    const ExactSum rule = op;
    for (int64_t i = first; i < end; ++i) gradient[i] = sums[count] == 0 ? rule.value_of(sums[i]) : NAN;
  });
}

}  // namespace bert::cpu
