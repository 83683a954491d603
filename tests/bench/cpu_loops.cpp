// Profiles a step on the CPU, loop by loop, and says how its work would divide among the config's `threads`.
//
// The work is cut as for that many threads. The tasks run on the cores that there are, and each is timed. Then they are
// dealt out on paper, as the threads would take them. That counts the serial share and the imbalance, but not what
// many cores lose to memory, to shared caches and to their clocks.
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

struct Loops {
  int64_t count = 0;
  int64_t tasks = 0;
  double work = 0;     // the seconds of all tasks
  double elapsed = 0;  // on this host's cores
  double dealt = 0;    // on paper
};

class Profile {
 public:
  Profile(int threads, int cores) : threads_(threads), real_{.threads = cores} {}

  void run_loop(const char* name, int64_t count, const cpu::Task& task) {
    const Stopwatch watch;
    std::vector<double> seconds(count);
    cpu::for_each_task(name, count, real_, [&](int64_t index, int thread) {
      const Stopwatch own;
      task(index, thread);
      seconds[index] = own.seconds();
    });
    const double elapsed = watch.seconds();
    const double dealt = time_on(threads_, seconds);
    const double work = std::accumulate(seconds.begin(), seconds.end(), 0.0);
    for (Loops* loops : {&by_name_[name], &all_}) {
      *loops = {loops->count + 1, loops->tasks + count, loops->work + work, loops->elapsed + elapsed,
                loops->dealt + dealt};
    }
    own_seconds_ += watch.seconds() - elapsed;
  }

  void print(double step_seconds, double flops) const {
    const double serial = step_seconds - own_seconds_ - all_.elapsed;
    const double whole = all_.work + serial;
    std::vector<std::pair<std::string, Loops>> rows(by_name_.begin(), by_name_.end());
    std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.work; });
    rows.emplace_back("all loops", all_);
    fmt::print("{:24}{:>7}{:>12}{:>9}{:>8}{:>16}\n", "", "loops", "tasks each", "work, s", "share",
               fmt::format("busy, of {}", threads_));
    for (const auto& [name, loops] : rows) {
      if (loops.tasks == 0) continue;
      fmt::print("{:24}{:7}{:12}{:9.3f}{:7.1f}%{:15.0f}%\n", name, loops.count, loops.tasks / loops.count, loops.work,
                 100 * loops.work / whole, 100 * loops.work / threads_ / loops.dealt);
    }
    fmt::print("serial: {:.2f} ms, or {:.3f}% of the work\n", 1e3 * serial, 100 * serial / whole);
    fmt::print("measured on {} cores: {:.1f} GFLOP/s, and the threads waited for {:.1f}% of the loops' time\n",
               real_.threads, flops / 1e9 / (all_.elapsed + serial),
               100 - 100 * all_.work / real_.threads / all_.elapsed);
    fmt::print("counted for {} threads: {:.1f} times the speed of one, with {:.2f} ms between two waits\n", threads_,
               whole / (all_.dealt + serial), 1e3 * all_.dealt / static_cast<double>(all_.count));
  }

 private:
  int threads_;
  cpu::Context real_;
  std::map<std::string, Loops> by_name_;
  Loops all_;
  double own_seconds_ = 0;
};

// The second step of the first phase, on generated rows. The first touches the memory.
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
  BatchFeed feed(world, data, /*order_key=*/0, data.first_places(), plan.batches.full, 2);
  const int cores = narrow<int>(host::bound_cores().size());
  const int threads = config.device.threads.value_or(cores);
  LossScale loss_scale;
  for (int64_t step = 1; step <= 2; ++step) {
    Profile profile(threads, std::min(threads, cores));
    backend->run_loops_with(
        [&](const char* name, int64_t count, const cpu::Task& task) { profile.run_loop(name, count, task); });
    const Stopwatch watch;
    StepMetrics metrics{.step = step, .learning_rate = 1e-5};
    stepper.train(StepBatch(world, feed.next(plan.batches.full), plan.step_rules(config.device.reproducible)), step, 0,
                  loss_scale, metrics);
    if (step == 2) profile.print(watch.seconds(), metrics.flops);
    backend->run_loops_with({});
  }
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
