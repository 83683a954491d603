// The back ends that one test body runs on.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace bert::testing {

struct TestDevice {
  std::string name;
  std::function<std::unique_ptr<Backend>()> open;  // a GPU's may have served before, but has no tactics or scratch
  double tolerance;                                // of an op's result, relative to the largest value in its row
};

// The CPU, once for each instruction set that this processor has. Opening one holds the whole process to that set.
std::vector<TestDevice> cpu_devices(Precision precision = Precision::fp32);
// Those in both precisions, and if there is a GPU, real or simulated, that once for each precision that it has.
std::vector<TestDevice> test_devices();
// Lets the kernels run as they do in the programs again, after one of cpu_devices() was opened.
void use_best_instructions();
constexpr double kFp32Tolerance = 2e-5;
constexpr double kBf16Tolerance = 2e-2;
std::unique_ptr<Backend> open_cpu(int threads = 2, bool recompute_gelu = true, Precision precision = Precision::fp32);

class OnEveryDevice : public ::testing::TestWithParam<TestDevice> {
 public:
  ~OnEveryDevice() override { use_best_instructions(); }
};

#define BERT_TEST_ON_EVERY_DEVICE(Suite)                                            \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(testing::test_devices()), \
                           [](const auto& device) { return device.param.name; })

inline void PrintTo(const TestDevice& device, std::ostream* stream) { *stream << device.name; }

}  // namespace bert::testing
