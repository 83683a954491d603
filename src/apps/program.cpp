#include "apps/program.h"

#include <cstdio>

#include "core/log.h"
#include "core/text.h"
#include "data/hdf5_file.h"
#include "dist/gpus.h"

namespace bert {
namespace {

std::string version_text(const std::string& program) {
  return fmt::format("{} {}\nMPI: {}\nHDF5: {}\n{}", program, BERT_VERSION, World::library_version(),
                     Hdf5File::library_version(), gpu_library_versions());
}

}  // namespace

int run_program(CLI::App& app, int argc, char** argv, const std::function<void(const World&)>& body) {
  app.set_version_flag("--version", [&] { return version_text(app.get_name()); });
  bool count_gpus = false;
  app.add_flag("--count-gpus", count_gpus, "Print how many GPUs this process can use, and exit");
  std::string usage_error;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);  // before MPI starts, which a login node may not allow
  } catch (const CLI::ParseError& error) {
    usage_error = error.what();
  }

  if (count_gpus) {
    GpuReport report;
    find_gpus(report);
    fmt::print("{}\n", report.gpus.size());
    return static_cast<int>(ExitStatus::ok);
  }

  const World world;
  if (world.is_root()) log::start(app.get_name());
  try {
    world.together([&] {
      if (!usage_error.empty()) reject("{}. See {} --help", usage_error, app.get_name());
    });
    body(world);
    return static_cast<int>(ExitStatus::ok);
  } catch (const std::exception& error) {
    if (world.size() == 1 || dynamic_cast<const SharedError*>(&error) != nullptr) {
      log::write(log::Level::error, error.what());
      return static_cast<int>(status_of(error));
    }
    fmt::print(stderr, "ERROR ({}, rank {} on {}): {}\n", app.get_name(), world.rank(), world.host(),
               printable(error.what()));
    World::abort(status_of(error));
  }
}

}  // namespace bert
