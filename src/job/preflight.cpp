#include "job/preflight.h"

#include <unistd.h>

#include "config/recipe.h"

namespace bert {

void require_same_config(const World& world, const Config& config) {
  std::string settings = fmt::format(
      "{} {} {} {} {} {}", config.checkpoint.every_steps, config.checkpoint.every_minutes, config.eval.every_steps,
      config.eval.max_sequences, config.gradient_checkpointing, config.loss_scale_growth_steps);
  settings += fmt::format(" {} {}", config.device.kind ? static_cast<int>(*config.device.kind) : -1,
                          config.device.precision ? name_of(*config.device.precision) : "auto");
  settings += fmt::format(" {} {} {}", config.device.reproducible, config.device.cudnn_attention, config.self_check);
  settings += fmt::format(" {} {}", config.tuning.is_on, static_cast<int>(config.device.reduction));
  for (const PhaseConfig& phase : config.phases) {
    settings += fmt::format(" {} {} {}", phase.micro_batch_size.value_or(0), phase.reset_optimizer,
                            phase.eval_data.paths.size());
    for (const auto& [key, value] : phase_recipe(config, phase, "")) settings += " " + value;
  }
  const std::string on_root = world.from_root([&] { return settings; });
  world.together([&] {
    if (settings != on_root) reject("the config or tokenizer differs from rank 0's. Give every host the same files");
  });
}

Path require_writable(const Path& output_dir) {
  Path existing = std::filesystem::absolute(output_dir);
  for (std::error_code ignored; !std::filesystem::exists(existing, ignored);) existing = existing.parent_path();
  if (!is_folder(existing) || access(existing.c_str(), W_OK | X_OK) != 0) {
    reject("output_dir is {}, but {} is not a folder that can be written to. Choose another output_dir",
           output_dir.string(), existing.string());
  }
  return existing;
}

}  // namespace bert
