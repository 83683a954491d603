#include "tests/support/devices.h"

#include <hwy/targets.h>

#include "backend/cpu_backend.h"
#include "dist/gpus.h"

namespace bert::testing {

std::unique_ptr<Backend> open_cpu(int threads, bool recompute_gelu) {
  DeviceTraits traits = CpuBackend::default_traits(threads, int64_t{1} << 40);
  traits.recompute_gelu = recompute_gelu;
  return std::make_unique<CpuBackend>(threads, traits);
}

std::vector<TestDevice> test_devices() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::vector<TestDevice> devices;
  for (const int64_t target : targets) {
    const auto open = [target] {
      hwy::SetSupportedTargetsForTest(target);
      return open_cpu();
    };
    devices.push_back({std::string("cpu_") + hwy::TargetName(target), open, kFp32Tolerance});
  }

  GpuReport report;
  find_gpus(report);
  // Five to eight roundings' worth: bf16 keeps 8 bits, and fp16 and tf32 keep 11.
  const std::pair<Precision, double> precisions[] = {
      {Precision::fp32, kFp32Tolerance}, {Precision::tf32, 4e-3}, {Precision::bf16, 2e-2}, {Precision::fp16, 4e-3}};
  for (const auto& [precision, tolerance] : precisions) {
    if (report.gpus.empty() || !runs_on(precision, report.gpus[0].generation)) continue;
    const auto open = [precision = precision] { return open_lone_gpu(0, precision); };
    devices.push_back({std::string("cuda_") + name_of(precision), open, tolerance});
  }
  return devices;
}

}  // namespace bert::testing
