// What the CUDA back end does besides the ops.
#include <gmock/gmock.h>

#include <numeric>

#include "backend/cuda_backend.h"
#include "backend/gpu_traits.h"
#include "core/errors.h"
#include "device/gpus.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class CudaBackendTest : public ::testing::Test {
 protected:
  void SetUp() override {
    GpuReport report;
    find_gpus(report);
    if (report.gpus.empty()) GTEST_SKIP() << "needs a real GPU, or tests/gpusim/run";
    backend = open_lone_gpu(0, Precision::fp32);
  }

  std::unique_ptr<Backend> backend;
};

TEST_F(CudaBackendTest, CopiesMoreThanItsStagingBuffersHold) {
  std::vector<int32_t> sent(5'000'003);
  std::iota(sent.begin(), sent.end(), 0);
  std::vector<int32_t> received(sent.size());
  Rig rig(*backend);
  backend->download(received.data(), rig.integers(sent));
  EXPECT_EQ(received, sent);
}

TEST_F(CudaBackendTest, AnUploadDoesNotOvertakeTheWorkBeforeIt) {
  Rig rig(*backend);
  constexpr int kUploads = 200;
  const Variable input = rig.input(1, 1);
  const Variable outputs = rig.output(kUploads, 1);
  const Tensor first_row = rig.integers({0});
  Values expected;
  for (int i = 0; i < kUploads; ++i) {
    upload(*backend, input.value, {expected.emplace_back(i)});
    backend->forward(GatherRows{input, first_row, outputs.row_range(i, 1)});
  }
  EXPECT_EQ(download(*backend, outputs.value), expected);
}

TEST_F(CudaBackendTest, GoesOnAfterRefusingAnAllocation) {
  EXPECT_THAT([&] { backend->allocate(int64_t{1} << 42); }, ThrowsMessage<Error>(HasSubstr("lower micro_batch_size")));
  Rig rig(*backend);
  const GatherRows op{rig.input(1, 4), rig.integers({0}), rig.output(1, 4)};
  backend->forward(op);
  EXPECT_EQ(download(*backend, op.output.value), download(*backend, op.input.value));
}

TEST_F(CudaBackendTest, GivesUpAWaitThatTakesTooLong) {
  CudaBackend impatient(0, Precision::fp32, /*timeout_seconds=*/0);
  const std::shared_ptr<void> memory = impatient.allocate(64 << 20);
  for (int i = 0; i < 20; ++i) impatient.zero({memory.get(), DType::u8, 64 << 20, 1});
  EXPECT_THAT([&] { impatient.synchronize(); }, ThrowsMessage<Error>(HasSubstr("timeout_seconds")));
}

TEST_F(CudaBackendTest, HasTheSharedMemoryThatADryRunAssumes) {
  const DeviceTraits& own = backend->traits();
  EXPECT_GE(own.max_shared_bytes, gpu_traits("", own.generation, own.precision, 0).max_shared_bytes);
}

TEST_F(CudaBackendTest, RefusesShapesPastItsLimits) {
  const auto refuses = [&](const Op& op, const char* message) {
    EXPECT_THAT([&] { backend->forward(op); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refuses(AddNorm{.input = {{.rows = 1, .cols = 8192}}}, "take up to 4096");
  refuses(Attention{.heads = 2, .output = {{.rows = 1, .cols = 1024}}}, "Raise num_attention_heads");
  Rig rig(*backend);
  const AddNorm op{.input = rig.input(1, 8), .norm = rig.norm(rig.blank(1, 8)), .output = rig.output(1, 8)};
  EXPECT_THAT([&] { backend->backward(op); }, ThrowsMessage<Error>(HasSubstr("working space")));
}

}  // namespace
}  // namespace bert::testing
