#include "apps/trainer.h"

#include <cmath>

#include "apps/build.h"
#include "apps/program.h"
#include "config/resolved_config.h"
#include "core/log.h"
#include "core/quantities.h"
#include "core/standard_streams.h"
#include "job/benchmark.h"
#include "job/dry_run.h"
#include "job/run.h"
#include "job/stop_conditions.h"

namespace bert {
namespace {

struct Arguments {
  std::vector<std::string> words;  // the config, then the overrides
  std::string config_path;
  RunOptions run;
  std::optional<std::string> time_limit;
  std::optional<int64_t> deadline;
  std::optional<int64_t> benchmark_steps;
  bool dry_run = false;
  bool print_output_dir = false;
  bool print_config = false;
  MachineRequest machine;
  std::optional<std::string> gpu_memory;
};

void declare(CLI::App& app, Arguments& arguments) {
  app.add_option("CONFIG", arguments.words, "A YAML file, then any KEY=VALUE to override it, such as seed=7")
      ->type_name("[KEY=VALUE ...]");
  app.add_option("--config", arguments.config_path, "The same as CONFIG")->type_name("PATH");
  app.add_option("--phase", arguments.run.only_phase, "Run only this phase")
      ->type_name("N")
      ->check(CLI::Range(1, 1000));
  app.add_option("--stop-after", arguments.run.stop_after, "Save and pause after this many more steps, across phases")
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 40));
  app.add_option("--time-limit", arguments.time_limit, "Save and pause within this time: 90s, 30m, 6h or 05:30:00")
      ->type_name("TIME");
  app.add_option("--deadline", arguments.deadline, "Save and pause before this moment")->type_name("UNIX_TIME");
  app.add_flag("--accept-changes", arguments.run.accept_changes, "Resume although the data, batch or schedule changed");
  app.add_option("--branch-from", arguments.run.branch_from,
                 "Go on from another run's checkpoint in a new output_dir, with any changes")
      ->type_name("CHECKPOINT");
  app.add_flag("--debug", arguments.run.check_finite,
               "One process, verbose; names the first op with a non-finite result");
  app.add_flag("--print-output-dir", arguments.print_output_dir, "Print the run's folder, for job scripts")
      ->group(kWithoutMpi);
  app.add_flag("--print-config", arguments.print_config, "Print the config with its overrides and defaults, as JSON")
      ->excludes("--print-output-dir")
      ->group(kWithoutMpi);
  CLI::Option* dry_run =
      app.add_flag("--dry-run", arguments.dry_run, "Check the config and data, and print what a run would need")
          ->group(kWithoutMpi);
  app.add_option("--ranks", arguments.machine.ranks, "Plan for this many ranks")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 24))
      ->needs(dry_run)
      ->group(kWithoutMpi);
  app.add_option("--gpu", arguments.machine.gpu, "Plan for this card, such as h100, A100-80GB or t4")
      ->type_name("NAME")
      ->needs(dry_run)
      ->group(kWithoutMpi);
  app.add_option("--bus-bandwidth", arguments.machine.bus_gb_per_second,
                 "Plan for GPUs whose all-reduce has this bus bandwidth, in GB/s")
      ->type_name("NUMBER")
      ->check(CLI::Range(0.01, 1e4))
      ->needs(dry_run)
      ->group(kWithoutMpi);
  app.add_option("--gpu-memory", arguments.gpu_memory, "Plan for GPUs of this size, such as 40G")
      ->type_name("SIZE")
      ->needs(dry_run)
      ->group(kWithoutMpi);
}

void declare_benchmark(CLI::App& app, Arguments& arguments) {
  CLI::Option* benchmark = app.add_option("--benchmark", arguments.benchmark_steps,
                                          "Time a few steps of each phase, with no data, and print the speeds")
                               ->type_name("[STEPS]")
                               ->check(CLI::Range(1, 100'000));
  for (const char* other : {"--dry-run", "--print-output-dir", "--print-config", "--branch-from", "--stop-after",
                            "--time-limit", "--deadline", "--debug"}) {
    benchmark->excludes(other);
  }
}

// CLI11 would take any word after --benchmark for its number, even the config or an override.
std::vector<std::string> with_benchmark_steps(std::vector<std::string> words) {
  const auto flag = std::ranges::find(words, "--benchmark");
  if (flag == words.end()) return words;
  const bool has_number = flag + 1 != words.end() && flag[1].find_first_not_of("+-.0123456789") == std::string::npos;
  if (!has_number) *flag += fmt::format("={}", BenchmarkOptions::kUsualSteps);
  return words;
}

const Config& load_config(const Trainer& trainer, Arguments& arguments) {
  if (arguments.config_path.empty()) {
    if (arguments.words.empty()) reject("no config was given. Try: {}", trainer.example);
    arguments.config_path = arguments.words.front();
    arguments.words.erase(arguments.words.begin());
  }
  const DataNeed data = arguments.dry_run || arguments.benchmark_steps ? DataNeed::optional : DataNeed::required;
  const Config& config = trainer.load_config(arguments.config_path, arguments.words, data);
  if (arguments.run.only_phase > std::ssize(config.phases)) {
    reject("--phase {} does not exist. Give a number from 1 to {}", *arguments.run.only_phase, config.phases.size());
  }
  return config;
}

// An unset shell variable leaves such a value, and init_from= would then train from random weights.
void warn_of_empty_overrides(const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    if (assignment.find('=') + 1 != assignment.size()) continue;
    log::warn("argument '{0}' has no value, so the key is unset. If that is meant, write {0}null", assignment);
  }
}

}  // namespace

int run_trainer(const Trainer& trainer, int argc, char** argv) {
  CLI::App app(trainer.description, trainer.name);
  app.footer(fmt::format(
      "Example:\n  {}\n\nExit status: 0 finished or paused; 2 bad arguments, config, data or launch; 3 diverged;\n"
      "4 a rank hung or was lost; 1 anything else.",
      trainer.example));
  Arguments arguments;
  declare(app, arguments);
  arguments.run.launch = {.version = kBuildVersion, .commit = kBuildCommit, .command = {argv, argv + argc}};
  app.add_flag_callback(
         "--list-keys",
         [&] {
           print_text(trainer.list_keys());
           throw CLI::Success();
         },
         "Print every key of a config, with its default and its meaning")
      ->group(kWithoutMpi);
  if (trainer.can_generate_data) declare_benchmark(app, arguments);
  std::vector<std::string> words = with_benchmark_steps({argv, argv + argc});
  std::vector<char*> pointers;
  std::ranges::transform(words, std::back_inserter(pointers), [](std::string& word) { return word.data(); });
  const Config* config = nullptr;

  const auto prepare = [&] {
    const bool trains =
        !arguments.dry_run && !arguments.benchmark_steps && !arguments.print_output_dir && !arguments.print_config;
    if (trains) catch_stop_signals();
    arguments.run.time_budget = find_time_budget(arguments.time_limit, arguments.deadline);
    config = &load_config(trainer, arguments);
    return JobSetup{.timeout_seconds = config->device.timeout_seconds,
                    .shared_folder = arguments.benchmark_steps ? Path() : config->output_dir,
                    .prints_result = !trains};
  };
  return run_program(app, argc, pointers.data(), prepare, [&](const World& world, Watchdog& watchdog) {
    if (arguments.print_output_dir) {
      print_text(config->output_dir.string() + "\n");
      return;
    }
    warn_of_empty_overrides(arguments.words);
    if (arguments.print_config) {
      print_text(json_document(resolved_config(*config)));
      return;
    }
    if (arguments.dry_run) {
      if (std::isnan(arguments.machine.bus_gb_per_second.value_or(1))) {  // which passes any range
        reject("--bus-bandwidth is not a number. Give one in GB/s, such as 12.5");
      }
      DryRunOptions options{.machine = arguments.machine, .start = arguments.run};
      if (arguments.gpu_memory) options.machine.gpu_memory_bytes = parse_bytes(*arguments.gpu_memory, "--gpu-memory");
      dry_run(*config, options, trainer.open_workload(world));
      return;
    }
    if (arguments.benchmark_steps) {
      run_benchmark(world, *config, {*arguments.benchmark_steps, arguments.run.only_phase},
                    trainer.open_workload(world));
      return;
    }
    world.together([&] {
      if (arguments.run.check_finite && world.size() > 1) reject("--debug runs one process. Start it without mpiexec");
    });
    if (arguments.run.check_finite) log::show_debug();
    run_training(world, watchdog, *config, arguments.run, trainer.open_workload(world));
  });
}

}  // namespace bert
