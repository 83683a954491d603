#include "apps/program.h"

#include <algorithm>
#include <cstdio>

#include "apps/build.h"
#include "cluster/launcher.h"
#include "core/log.h"
#include "core/standard_streams.h"
#include "core/text.h"
#include "data/hdf5_file.h"
#include "device/gpus.h"

namespace bert {

const char* const kBuildVersion = BERT_VERSION;

namespace {

std::string version_text(const std::string& program) {
  return fmt::format("{} {}\ncommit: {}\nMPI: {}\nHDF5: {}\n{}", program, kBuildVersion,
                     *kBuildCommit != 0 ? kBuildCommit : "unknown", World::library_version(),
                     Hdf5File::library_version(), gpu_library_versions());
}

// For what is printed before there is a job.
int status_after_printing(const std::string& program) {
  try {
    require_printed();
    return static_cast<int>(ExitStatus::ok);
  } catch (const Error& error) {
    log::start(program);
    log::write(log::Level::error, error.what());
    return static_cast<int>(error.status());
  }
}

int run_job(const std::string& program, const JobSetup& setup, World::Mpi mpi,
            const std::function<void(const World&, Watchdog&)>& body) {
  if (!setup.prints_result) outlive_standard_output();
  Watchdog watchdog(program, setup.timeout_seconds, setup.shared_folder);
  const World world(mpi);
  watchdog.meet(world);
  if (world.is_root()) log::start(program);
  try {
    body(world, watchdog);
    if (setup.prints_result) world.together(require_printed);
    return static_cast<int>(ExitStatus::ok);
  } catch (const std::exception& error) {
    if (world.size() == 1 || dynamic_cast<const SharedError*>(&error) != nullptr) {
      log::write(log::Level::error, error.what());
      return static_cast<int>(status_of(error));
    }
    const std::string place = fmt::format("{}, rank {} on {}", program, world.rank(), world.host());
    std::fputs(fmt::format("ERROR ({}): {}\n", place, printable(error.what())).c_str(), stderr);
    World::abort(status_of(error));
  }
}

}  // namespace

int run_program(CLI::App& app, int argc, char** argv, const std::function<JobSetup()>& prepare,
                const std::function<void(const World&, Watchdog&)>& body) {
  reserve_standard_streams();
  LaunchRules rules;
  bool count_gpus = false;
  app.add_option("--expect-ranks", rules.expected_ranks, "Refuse to run on any other number of ranks")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 24));
  app.add_flag("--allow-singleton", rules.allow_singleton, "Run alone, although the launcher started several copies");
  app.add_flag("--count-gpus", count_gpus, "Print how many GPUs this process can use, and exit");
  app.set_version_flag("--version", [&] { return version_text(app.get_name()); });

  // A fault waits until MPI has started, so that one rank can speak for all.
  std::exception_ptr fault;
  JobSetup setup;
  try {
    app.parse(argc, argv);
    if (count_gpus) {
      GpuReport report;
      find_gpus(report);
      fmt::print("{}\n", report.gpus.size());
      return status_after_printing(app.get_name());
    }
    setup = prepare();
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);  // before MPI starts, which a login node may not allow
    return status_after_printing(app.get_name());
  } catch (const CLI::ParseError& error) {
    fault = std::make_exception_ptr(
        Error(ExitStatus::bad_input, fmt::format("{}. See {} --help", error.what(), app.get_name())));
  } catch (const std::exception&) {
    fault = std::current_exception();
  }
  World::Mpi mpi = World::Mpi::start;
  const auto keeps_mpi_off = [](const CLI::Option* option) {
    return option->get_group() == kWithoutMpi && option->count() > 0;
  };
  if (std::ranges::any_of(app.get_options(), keeps_mpi_off)) {
    mpi = World::Mpi::leave_alone;
    rules = {.allow_singleton = true};
  }

  const Launcher launcher([](const char* name) { return std::getenv(name); }, World::library_version());
  if (launcher.cannot_connect()) mpi = World::Mpi::leave_alone;
  if (!launcher.is_present() && !setup.needs_mpi_alone) mpi = World::Mpi::leave_alone;
  return run_job(app.get_name(), setup, mpi, [&](const World& world, Watchdog& watchdog) {
    world.together([&] {
      if (fault) std::rethrow_exception(fault);
      launcher.check(world.size(), rules);
    });
    body(world, watchdog);
  });
}

}  // namespace bert
