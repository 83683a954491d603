// Profiles a step on the CPU, loop by loop, and says how its work would divide among the config's `threads`.
//
// The work is cut as for that many threads. The tasks run on the cores that there are, and each counts with its least
// time in three steps. Then they are dealt out on paper, as the threads would take them. That counts the serial share
// and the imbalance, but not what many cores lose to memory, to shared caches and to their clocks.
#include <algorithm>
#include <map>
#include <numeric>
#include <queue>

#include "apps/program.h"
#include "backend/cpu_backend.h"
#include "cluster/host.h"
#include "core/stopwatch.h"
#include "kernels/cpu/parallel.h"
#include "model/heads/heads.h"
#include "tasks/generated.h"
#include "train/memory_plan.h"
#include "train/stepper.h"

namespace bert {
namespace {

constexpr int64_t kSteps = 4;

// The time until the last thread has finished, under for_each_task's rule.
double time_on(int threads, const std::vector<double>& seconds) {
  const auto start_of = [&](int thread) { return std::ssize(seconds) * thread / threads; };
  std::vector<int64_t> next(threads);
  using Free = std::pair<double, int>;  // when, and which thread
  std::priority_queue<Free, std::vector<Free>, std::greater<>> free;
  for (int thread = 0; thread < threads; ++thread) {
    next[thread] = start_of(thread);
    free.emplace(0, thread);
  }
  double end = 0;
  for (size_t dealt = 0; dealt < seconds.size(); ++dealt) {
    const auto [now, thread] = free.top();
    free.pop();
    int share = thread;
    while (next[share] == start_of(share + 1)) share = (share + 1) % threads;
    const double done = now + seconds[next[share]++];
    free.emplace(done, thread);
    end = std::max(end, done);
  }
  return end;
}

struct Loop {
  const char* name;
  std::vector<double> seconds;  // of each task
};

// What is measured of one step. Steps on full rows have the same loops.
struct Step {
  std::vector<Loop> loops;
  double in_loops = 0;  // seconds, on this host's cores
  double serial = 0;

  void run_loop(const char* name, int64_t count, const cpu::Task& task, int cores) {
    const Stopwatch watch;
    std::vector<double>& seconds = loops.emplace_back(Loop{name, std::vector<double>(count)}).seconds;
    cpu::for_each_task(name, count, {.threads = cores}, [&](int64_t index, int thread) {
      const Stopwatch own;
      task(index, thread);
      seconds[index] = own.seconds();
    });
    in_loops += watch.seconds();
  }

  double work() const {
    double sum = 0;
    for (const Loop& loop : loops) sum = std::accumulate(loop.seconds.begin(), loop.seconds.end(), sum);
    return sum;
  }

  // One task that the system has interrupted would otherwise seem to hold up all the threads.
  void keep_least(const Step& other) {
    for (size_t i = 0; i < loops.size(); ++i) {
      std::vector<double>& seconds = loops[i].seconds;
      const std::vector<double>& others = other.loops.at(i).seconds;
      if (others.size() != seconds.size()) fail("two steps cut the loop '{}' differently", loops[i].name);
      std::ranges::transform(seconds, others, seconds.begin(), std::ranges::min);
    }
    serial = std::min(serial, other.serial);
  }
};

void print_profile(const Step& step, int threads) {
  struct Sums {
    int64_t loops = 0;
    int64_t tasks = 0;
    double work = 0;   // the seconds of all tasks
    double dealt = 0;  // until the last thread has finished
  };
  std::map<std::string, Sums> by_name;
  for (const Loop& loop : step.loops) {
    if (loop.seconds.empty()) continue;
    for (const char* name : {loop.name, "all loops"}) {
      Sums& sums = by_name[name];
      ++sums.loops;
      sums.tasks += std::ssize(loop.seconds);
      sums.work = std::accumulate(loop.seconds.begin(), loop.seconds.end(), sums.work);
      sums.dealt += time_on(threads, loop.seconds);
    }
  }
  const Sums all = by_name["all loops"];
  const double whole = all.work + step.serial;
  std::vector<std::pair<std::string, Sums>> rows(by_name.begin(), by_name.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.work; });
  fmt::print("{:24}{:>7}{:>12}{:>9}{:>8}{:>16}\n", "", "loops", "tasks each", "work, s", "share",
             fmt::format("busy, of {}", threads));
  for (const auto& [name, sums] : rows) {
    fmt::print("{:24}{:7}{:12}{:9.3f}{:7.1f}%{:15.0f}%\n", name, sums.loops, sums.tasks / sums.loops, sums.work,
               100 * sums.work / whole, 100 * sums.work / threads / sums.dealt);
  }
  fmt::print("serial: {:.2f} ms, or {:.3f}% of the work\n", 1e3 * step.serial, 100 * step.serial / whole);
  fmt::print(
      "counted for {} threads: {:.1f} times the speed of one, with {:.2f} ms of work for each thread in a loop\n",
      threads, whole / (all.dealt + step.serial), 1e3 * all.work / threads / static_cast<double>(all.loops));
}

// Of the first phase, on generated rows. The first step only touches the memory.
void profile_step(const World& world, const Config& config) {
  if (world.size() > 1) reject("cpu_loops profiles one process. Start it without mpiexec");
  const Device device = open_device(world, config.device, config.attention_shape());
  auto* backend = dynamic_cast<CpuBackend*>(device.backend.get());
  if (backend == nullptr) reject("cpu_loops profiles the CPU. Pass device=cpu");
  const Workload workload{.model = {config.model, pretraining_head(), config.freeze},
                          .open_generated = [&](const PhaseConfig& phase) { return open_generated(config, phase); }};
  std::vector<PhasePlan> plans;
  plans.push_back(PhasePlan::open_generated(world, config, config.phases.front(), workload));
  plan_memory(*backend, config, 1, plans, std::nullopt);
  const PhasePlan& plan = plans.front();
  Planned<Replica> replica(*backend, config, workload.model);
  backend->zero(replica->parameters.flat().master);
  replica->parameters.initialize_all(config.seed);
  replica->optimizer.zero_moments();

  Stepper stepper(world, device, *replica, plan, [] { return false; });
  const Mixture data = plan.task->training_data();
  BatchFeed feed(world, data, /*order_key=*/0, data.first_places(), plan.batches.full, kSteps);
  const int threads = config.device.threads.value_or(narrow<int>(host::bound_cores().size()));
  const int cores = std::min(threads, narrow<int>(host::bound_cores().size()));
  LossScale loss_scale;
  Step least;
  for (int64_t number = 1; number <= kSteps; ++number) {
    Step step;
    backend->run_loops_with(
        [&](const char* name, int64_t count, const cpu::Task& task) { step.run_loop(name, count, task, cores); });
    const Stopwatch watch;
    StepMetrics metrics{.step = number, .learning_rate = 1e-5};
    stepper.train(StepBatch(world, feed.next(plan.batches.full), plan.step_rules(config.device.reproducible)), number,
                  0, loss_scale, metrics);
    step.serial = watch.seconds() - step.in_loops;
    backend->run_loops_with({});
    fmt::print("step {}, measured on {} cores: {:.1f} GFLOP/s, and the threads waited for {:.1f}% of the loops' time\n",
               number, cores, metrics.flops / 1e9 / (step.in_loops + step.serial),
               100 - 100 * step.work() / cores / step.in_loops);
    if (number > 2) step.keep_least(least);
    least = std::move(step);
  }
  print_profile(least, threads);
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  CLI::App app("Profiles one step of the first phase on the CPU, and counts its work for many threads.", "cpu_loops");
  app.footer("Example:\n  cpu_loops configs/bert-base.yaml device=cpu threads=64 phases.1.global_batch_size=128");
  std::vector<std::string> words;
  app.add_option("CONFIG", words, "A YAML file, then any KEY=VALUE to override it")->required();
  bert::Config config;
  const auto prepare = [&] {
    config = bert::Config::load(words[0], {words.begin() + 1, words.end()}, bert::DataNeed::optional);
    return bert::JobSetup{config.device.timeout_seconds};
  };
  return bert::run_program(app, argc, argv, prepare,
                           [&](const bert::World& world, bert::Watchdog&) { bert::profile_step(world, config); });
}
