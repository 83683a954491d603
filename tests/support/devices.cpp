#include "tests/support/devices.h"

#include <hwy/targets.h>

#include <algorithm>
#include <map>

#include "backend/cpu_backend.h"
#include "device/gpus.h"
#include "tests/support/lent_backend.h"

namespace bert::testing {
namespace {

// Opening a real GPU's back end takes longer than most tests do, so they share.
std::unique_ptr<Backend> borrow_gpu(Precision precision) {
  static auto* const idle = new std::map<Precision, IdleBackends>;  // never freed: at exit CUDA may be gone first
  IdleBackends& backends = (*idle)[precision];
  if (backends.empty()) backends.push_back(open_lone_gpu(0, precision));
  return std::make_unique<LentBackend>(backends);
}

}  // namespace

std::unique_ptr<Backend> open_cpu(int threads, bool recompute_gelu, Precision precision) {
  DeviceTraits traits = CpuBackend::default_traits(threads, int64_t{1} << 40, precision);
  traits.recompute_gelu = recompute_gelu;
  return std::make_unique<CpuBackend>(threads, traits);
}

void use_best_instructions() { hwy::SetSupportedTargetsForTest(0); }

std::vector<TestDevice> cpu_devices(Precision precision) {
  static const std::vector<int64_t> targets = [] {
    std::vector<int64_t> supported = hwy::SupportedAndGeneratedTargets();
    use_best_instructions();  // in Highway 1.0.3, asking has just undone the limit of ONEDNN_MAX_CPU_ISA
    return supported;
  }();
  std::vector<TestDevice> devices;
  for (const int64_t target : targets) {
    const auto open = [target, precision] {
      hwy::SetSupportedTargetsForTest(target);
      return open_cpu(2, true, precision);
    };
    const bool is_bf16 = precision == Precision::bf16;
    devices.push_back({std::string(is_bf16 ? "cpu_bf16_" : "cpu_") + hwy::TargetName(target), open,
                       is_bf16 ? kBf16Tolerance : kFp32Tolerance});
  }
  return devices;
}

std::vector<TestDevice> test_devices() {
  std::vector<TestDevice> devices = cpu_devices();
  std::ranges::copy(cpu_devices(Precision::bf16), std::back_inserter(devices));
  GpuReport report;
  find_gpus(report);
  // Five to eight roundings' worth: bf16 keeps 8 bits, and fp16 and tf32 keep 11.
  const std::pair<Precision, double> precisions[] = {{Precision::fp32, kFp32Tolerance},
                                                     {Precision::tf32, 4e-3},
                                                     {Precision::bf16, kBf16Tolerance},
                                                     {Precision::fp16, 4e-3}};
  for (const auto& [precision, tolerance] : precisions) {
    if (report.gpus.empty() || !runs_on(precision, report.gpus[0].generation)) continue;
    const auto open = [precision = precision] { return borrow_gpu(precision); };
    devices.push_back({std::string("cuda_") + name_of(precision), open, tolerance});
  }
  return devices;
}

}  // namespace bert::testing
