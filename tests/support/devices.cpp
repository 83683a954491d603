#include "tests/support/devices.h"

#include <hwy/targets.h>

#include "backend/cpu_backend.h"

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
    devices.push_back({std::string("cpu_") + hwy::TargetName(target), open, 2e-5});
  }
  return devices;
}

}  // namespace bert::testing
