// CPU back ends keep their threads, tiles and working space to themselves.
#include "backend/cpu_backend.h"

#include <omp.h>

#include <thread>

#include "tests/support/rig.h"

namespace bert::testing {
namespace {

constexpr ScratchShape kSmallLayer{.rows = 400, .hidden = 128, .widest_linear = 384, .heads = 4, .length = 100};

// A product and attention, whose working space has a slice for each thread. Returns the gradient of the input.
Values run_small_layer(Rig& rig) {
  const Linear projection{rig.input(400, 128), rig.parameter(384, 128, 0.1), {}, rig.output(400, 384)};
  const Attention attention{.qkv = projection.output,
                            .offsets = rig.integers(offsets_of({100, 100, 100, 100})),
                            .sequence_keys = rig.keys(4),
                            .heads = 4,
                            .max_length = 100,
                            .real_rows = 400,
                            .log_sum_exp = rig.blank(DType::f32, 4, 400),
                            .output = rig.output(400, 128)};
  rig.backend.forward(projection);
  rig.backend.forward(attention);
  rig.backend.backward(attention);
  rig.backend.backward(projection);
  return download(rig.backend, projection.input.grad);
}

Values run_small_layer(Backend& backend) {
  Rig rig(backend);
  rig.plan_scratch(kSmallLayer);
  return run_small_layer(rig);
}

TEST(CpuBackends, KeepTheirOwnThreadsAndScratch) {
  CpuBackend few(1, {});
  const int64_t bytes_for_few = few.scratch_bytes(kSmallLayer);
  const Values alone = run_small_layer(few);
  Rig rig(few);
  rig.plan_scratch(kSmallLayer);

  CpuBackend many(5, {});
  Rig other(many);
  const int64_t floats = many.scratch_bytes(kSmallLayer) / 4;
  ASSERT_GT(4 * floats, bytes_for_few);
  const Tensor others_scratch = other.filled(DType::f32, floats, 1, Values(floats, 7));
  many.use_scratch(others_scratch);

  EXPECT_EQ(few.scratch_bytes(kSmallLayer), bytes_for_few);
  EXPECT_TRUE(run_small_layer(rig) == alone);
  EXPECT_TRUE(download(many, others_scratch) == Values(floats, 7));
}

TEST(CpuBackends, CanRunAtTheSameTime) {
  CpuBackend plain(2, {});
  CpuBackend reproducible(3, {}, true);
  const auto expect_repeats = [](Backend* backend, const Values& alone) {
    for (int repeat = 0; repeat < 3; ++repeat) EXPECT_TRUE(run_small_layer(*backend) == alone);
  };
  const Values plain_alone = run_small_layer(plain);
  const std::jthread beside(expect_repeats, &reproducible, run_small_layer(reproducible));
  expect_repeats(&plain, plain_alone);
}

TEST(CpuBackends, PackAWeightOnceUntilItChanges) {
  CpuBackend backend(1, CpuBackend::default_traits(1, 0, Precision::bf16));
  Rig rig(backend);
  const Linear op{rig.input(1, 2), rig.parameter(1, 2), {}, rig.output(1, 1)};
  upload(backend, op.input.value, {1, 2});
  upload(backend, op.weight.master, {3, 4});
  rig.plan_scratch(kSmallLayer);
  int packings = 0;
  backend.run_loops_with([&](const char* name, int64_t count, const cpu::Task& task) {
    if (name == std::string("packing weights")) ++packings;
    for (int64_t index = 0; index < count; ++index) task(index, 0);
  });
  for (int micro_batch = 0; micro_batch < 3; ++micro_batch) {
    backend.forward(op);
    backend.backward(op);
  }
  EXPECT_EQ(packings, 2);  // for each direction
  EXPECT_EQ(download(backend, op.output.value), Values{11});
  upload(backend, op.weight.master, {5, 6});
  backend.refresh_weights(op.weight);
  backend.forward(op);
  EXPECT_EQ(download(backend, op.output.value), Values{17});
}

TEST(CpuBackends, LeaveTheProcessItsThreadCount) {
  const int before = omp_get_max_threads();
  CpuBackend backend(before + 1, {});
  run_small_layer(backend);
  EXPECT_EQ(omp_get_max_threads(), before);
}

}  // namespace
}  // namespace bert::testing
