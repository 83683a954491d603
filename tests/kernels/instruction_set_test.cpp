// The other tests run once for each instruction set. These show that each of those runs uses the set that it names.
#include <algorithm>
#include <cstdlib>
#include <string>

#include "kernels/cpu/kernels.h"
#include "tests/support/devices.h"

namespace bert::testing {
namespace {

class InstructionSets : public OnEveryDevice {};
INSTANTIATE_TEST_SUITE_P(On, InstructionSets, ::testing::ValuesIn(cpu_devices()),
                         [](const auto& device) { return device.param.name; });

TEST_P(InstructionSets, AreTheOnesThatRun) {
  GetParam().open();
  const std::string named = GetParam().name.substr(std::string("cpu_").size());
  EXPECT_EQ(cpu::vector_instructions(), named.starts_with("AVX3") ? "AVX-512" : named);
}

#ifdef __x86_64__
// The processor is asked through the compiler, since Highway's answer is what is being checked.
TEST(InstructionSet, Avx512IsTestedAndUsedWhereTheProcessorHasIt) {
  if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw")) {
    GTEST_SKIP() << "this processor has no AVX-512, so the kernels' AVX-512 code is not tested";
  }
  if (std::getenv("ONEDNN_MAX_CPU_ISA") != nullptr) GTEST_SKIP() << "ONEDNN_MAX_CPU_ISA holds the kernels back";
  EXPECT_EQ(std::ranges::count(cpu_devices(), "cpu_AVX3", &TestDevice::name), 1);
  EXPECT_EQ(cpu::vector_instructions(), "AVX-512");
}

// CTest repeats the tests of CpuProduct under each limit. If that had no effect, they would all test the same product.
TEST(CpuProduct, IsHeldToTheInstructionsThatTheEnvironmentNames) {
  const char* limit = std::getenv("ONEDNN_MAX_CPU_ISA");
  if (limit == nullptr) {
    EXPECT_EQ(cpu::bf16_instructions().empty(), !__builtin_cpu_supports("avx512bf16") || !cpu::has_bf16_library());
    return;
  }
  EXPECT_EQ(cpu::bf16_instructions(), "");
  if (limit == std::string("AVX512_CORE") || !__builtin_cpu_supports("avx2")) return;
  EXPECT_EQ(cpu::vector_instructions(), limit == std::string("AVX") ? "SSE4" : limit);
}
#endif

}  // namespace
}  // namespace bert::testing
