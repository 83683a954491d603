// Prints the GFLOP/s of fused multiply-adds that never leave the registers, on the given number of threads, and the
// instruction set.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/stopwatch.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/fma_peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// Returns the operations done. `sink` keeps them from being optimised away.
double multiply_and_add(volatile float* sink) {
  constexpr int kChains = 12;  // enough to hide the latency, and few enough for AVX2's registers
  constexpr int kRounds = 20'000'000;
  const Wide d;
  hn::Vec<Wide> sums[kChains];
  for (auto& sum : sums) sum = hn::Set(d, *sink);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, hn::Set(d, 0.999F), hn::Set(d, 0.01F));
  }
  for (const auto& sum : sums) *sink = hn::GetLane(sum);
  return 2.0 * kLanes * kChains * kRounds;
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(multiply_and_add);

double best_rate(int threads) {
  double best = 0;
  for (int trial = 0; trial < 10; ++trial) {
    const Stopwatch watch;
    double operations = 0;
#pragma omp parallel num_threads(threads) reduction(+ : operations)
    {
      volatile float sink = 1;
      operations += HWY_DYNAMIC_DISPATCH(multiply_and_add)(&sink);
    }
    best = std::max(best, operations / watch.seconds());
  }
  return best;
}

}  // namespace bert::cpu

int main(int argc, char** argv) {
  std::printf("%.1f %s\n", bert::cpu::best_rate(argc > 1 ? std::atoi(argv[1]) : 1) / 1e9,
              bert::cpu::vector_instructions().c_str());
}
#endif
