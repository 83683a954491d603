// The fixed-point sums of reproducible runs, on the CPU. Each thread takes an equal run of the values.
#include <cmath>

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

void add_exactly(const ExactSum& op, const Context& context) {
  float* gradient = op.gradient.as<float>();
  auto* sums = op.sums.as<uint64_t>();
  const int64_t count = op.gradient.size();
  const ExactSum rule = op;  // a copy cannot alias the stores
  bool all_fit = true;
#pragma omp parallel for num_threads(context.threads) schedule(static) firstprivate(rule) reduction(&& : all_fit)
  for (int64_t i = 0; i < count; ++i) {
    all_fit = rule.add(gradient[i], sums[i]) && all_fit;
    gradient[i] = 0;
  }
  if (!all_fit) sums[count] = 1;
}

void round_sums(const ExactSum& op, const Context& context) {
  float* gradient = op.gradient.as<float>();
  const auto* sums = op.sums.as<uint64_t>();
  const int64_t count = op.gradient.size();
  const ExactSum rule = op;
#pragma omp parallel for num_threads(context.threads) schedule(static) firstprivate(rule)
  for (int64_t i = 0; i < count; ++i) gradient[i] = sums[count] == 0 ? rule.value_of(sums[i]) : NAN;
}

}  // namespace bert::cpu
