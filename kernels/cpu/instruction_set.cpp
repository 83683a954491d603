// Highway compiles each kernel once for each instruction set, and picks one at run time. This file says which it
// picked, and lets the environment hold it to an older one.
#include <strings.h>

#include <cstdlib>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/instruction_set.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

int64_t own_target() { return HWY_TARGET; }

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bert::cpu {

HWY_EXPORT(own_target);

// oneDNN's variable holds our own kernels back as well, so that a newer processor can stand in for an older one.
[[maybe_unused]] const bool is_held_back = [] {
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (limit == nullptr) return false;
  // The better targets have the lower bits.
  if (strcasecmp(limit, "AVX2") == 0) hwy::DisableTargets(HWY_AVX2 - 1);
  if (strcasecmp(limit, "AVX") == 0) hwy::DisableTargets(HWY_SSE4 - 1);
  return true;
}();

// This asks a kernel, because in Highway 1.0.3 a call of SupportedTargets undoes DisableTargets.
std::string vector_instructions() {
  const std::string name = hwy::TargetName(HWY_DYNAMIC_DISPATCH(own_target)());
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

}  // namespace bert::cpu
#endif
