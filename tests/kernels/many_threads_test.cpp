// How the CPU's work is cut for many threads. The tasks are counted, so no test needs the cores.
#include <gmock/gmock.h>

#include <atomic>
#include <map>
#include <thread>

#include "backend/cpu_backend.h"
#include "core/errors.h"
#include "kernels/cpu/parallel.h"
#include "model/heads/heads.h"
#include "model/model.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

constexpr int kManyThreads = 64;

TEST(ManyThreads, TakeEachTaskOnce) {
  for (const int64_t count : {0, 1, 6, 7, 1000}) {
    std::vector<std::atomic<int>> taken(count);
    cpu::for_each_task("", count, {.threads = 7}, [&](int64_t index, int /*thread*/) { ++taken[index]; });
    EXPECT_EQ(std::count(taken.begin(), taken.end(), 1), count);
  }
}

// The first task ends only when all the others have, although half of them are its own thread's.
TEST(ManyThreads, HelpAThreadThatIsHeldUp) {
  std::atomic<int> done = 0;
  int seen = 0;
  cpu::for_each_task("", 10, {.threads = 2}, [&](int64_t index, int /*thread*/) {
    for (int waits = 0; index == 0 && done < 9 && waits < 60'000; ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (index == 0) seen = done;
    ++done;
  });
  EXPECT_EQ(seen, 9);
}

TEST(ManyThreads, PassAnErrorOn) {
  const auto failing = [](int64_t index, int /*thread*/) {
    if (index == 5) fail("the sixth task");
  };
  EXPECT_THAT([&] { cpu::for_each_task("", 8, {.threads = 3}, failing); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("the sixth task")));
}

// The fewest tasks of any loop of each name, in a layer's passes over full rows. Nothing is computed.
std::map<std::string, int64_t> fewest_tasks(Precision precision, int32_t length) {
  CpuBackend backend(1, CpuBackend::default_traits(kManyThreads, 0, precision));
  const int64_t rows = backend.traits().full_speed_tokens;
  std::map<std::string, int64_t> fewest;
  cpu::Context context{.threads = kManyThreads, .scratch = {nullptr, DType::u8, int64_t{1} << 40, 1}};
  context.run_loop = [&](const char* name, int64_t count, const cpu::Task& /*task*/) {
    if (count > 0) fewest[name] = std::min(fewest.try_emplace(name, count).first->second, count);
  };
  const ModelDefinition definition({.num_hidden_layers = 2, .max_position_embeddings = length}, pretraining_head());
  Arena dry;
  const ParameterStore parameters(dry, backend, definition);
  const BatchLimits limits{
      .sequences = rows / length, .length = length, .predictions = length * 5 / 32, .sentence_task = false};
  std::vector<int32_t> offsets = offsets_of(std::vector<int32_t>(rows / length, length));
  for (Op op : Model(dry, backend, parameters, {limits}).list_ops(limits.largest())) {
    if (auto* attention = std::get_if<Attention>(&op)) attention->offsets.data = offsets.data();
    const bool is_head = std::holds_alternative<Classify>(op);  // whose forward adds up real losses
    std::visit(
        [&](const auto& concrete) {
          if (!is_head) cpu::forward(concrete, context);
          cpu::backward(concrete, context);
        },
        op);
  }
  return fewest;
}

TEST(ManyThreads, AllHaveWorkInBertBase) {
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    for (const int32_t length : {128, 8192}) {
      const std::map<std::string, int64_t> fewest = fewest_tasks(precision, length);
      ASSERT_TRUE(fewest.contains("attention") && fewest.contains("weights' gradient"));
      for (const auto& [name, tasks] : fewest) EXPECT_GE(tasks, 3 * kManyThreads / 4) << name << " at " << length;
    }
  }
}

// Two long heads are too few for nine threads, which therefore take stretches of them.
TEST(ManyThreads, ShareALongHeadAndFindTheSameAttention) {
  const auto attend = [](Precision precision, int threads, int32_t reach, int64_t& most_tasks) {
    CpuBackend backend(threads, CpuBackend::default_traits(threads, 0, precision));
    Rig rig(backend);
    const Attention op{.qkv = rig.input(830, 3 * 64),
                       .offsets = rig.integers(offsets_of({30, 800})),
                       .sequence_keys = rig.keys(2),
                       .heads = 2,
                       .max_length = 800,
                       .real_rows = 830,
                       .dropout = Dropout::with_probability(0.25, 1),
                       .log_sum_exp = rig.blank(DType::f32, 2, 830),
                       .output = rig.output(830, 64),
                       .reach = reach};
    rig.plan_scratch({.rows = 830, .hidden = 64, .heads = 2, .length = 800});
    backend.run_loops_with([&](const char* /*name*/, int64_t count, const cpu::Task& task) {
      most_tasks = std::max(most_tasks, count);
      for (int64_t index = 0; index < count; ++index) task(index, 0);
    });
    backend.forward(op);
    backend.backward(op);
    Values results = download(backend, op.output.value);
    for (const double grad : download(backend, op.qkv.grad)) results.push_back(grad);
    return results;
  };
  for (const auto& [precision, tolerance] : {std::pair(Precision::fp32, 2e-5), {Precision::bf16, 2e-2}}) {
    for (const int32_t reach : {Attention::kWholeSequence, 40, 300}) {
      int64_t whole = 0;
      int64_t cut = 0;
      EXPECT_THAT(attend(precision, 9, reach, cut),
                  ::testing::Pointwise(::testing::DoubleNear(tolerance), attend(precision, 1, reach, whole)));
      EXPECT_EQ(whole, 4);
      EXPECT_EQ(cut, 16);
    }
  }
}

}  // namespace
}  // namespace bert::testing
