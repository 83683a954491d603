#include "apps/program.h"
#include "core/log.h"
#include "train/pretraining.h"

int main(int argc, char** argv) {
  CLI::App app("Pretrains BERT. The same command starts a run, resumes it, and moves on to the next phase.",
               "bert_pretrain");
  app.footer(
      "Example:\n  mpiexec -np 2 bert_pretrain configs/bert-tiny.yaml output_dir=runs/first phases.2.steps=100\n\n"
      "Exit status: 0 finished or paused; 2 bad arguments, config, data or launch; 3 diverged;\n"
      "4 a rank hung or was lost; 1 anything else.");
  std::vector<std::string> arguments;
  std::string config_path;
  bert::RunOptions options;
  app.add_option("CONFIG", arguments, "A YAML file, then any KEY=VALUE to override it, such as phases.2.steps=100")
      ->type_name("[KEY=VALUE ...]");
  app.add_option("--config", config_path, "The same as CONFIG")->type_name("PATH");
  app.add_option("--phase", options.only_phase, "Run only this phase")->type_name("N")->check(CLI::Range(1, 1000));
  app.add_option("--stop-after", options.stop_after, "Save and pause after this many more steps, across phases")
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 40));
  app.add_flag("--accept-changes", options.accept_changes, "Resume although the data, batch or schedule changed");
  app.add_flag("--debug", options.check_finite, "One process, verbose; names the first op with a non-finite result");

  return bert::run_program(app, argc, argv, [&](const bert::World& world) {
    bert::Config config;
    world.together([&] {
      if (config_path.empty()) {
        if (arguments.empty()) bert::reject("no config was given. Try: bert_pretrain configs/bert-tiny.yaml");
        config_path = arguments.front();
        arguments.erase(arguments.begin());
      }
      if (options.check_finite && world.size() > 1) bert::reject("--debug runs one process. Start it without mpiexec");
      config = bert::Config::load(config_path, arguments);
    });
    if (options.check_finite) bert::log::show_debug();
    bert::run_pretraining(world, config, options);
  });
}
