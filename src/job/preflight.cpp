#include "job/preflight.h"

#include <unistd.h>

#include "config/recipe.h"
#include "core/text.h"

namespace bert {

void require_same_config(const World& world, const Config& config) {
  const Recipe own = shared_settings(config);
  const Recipe on_root = world.from_root([&] { return shared_settings(config); });
  world.together([&] {
    if (own == on_root) return;
    reject("the config or tokenizer differs from rank 0's ({}). Give every host the same files",
           join(differences(on_root, own), "; "));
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
