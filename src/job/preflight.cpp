#include "job/preflight.h"

#include "config/recipe.h"
#include "core/folders.h"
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
  while (!status_of_path(existing)) existing = existing.parent_path();
  if (!is_writable_folder(existing)) {
    reject("output_dir is {}, but {} is not a folder that can be written to. Choose another output_dir",
           output_dir.string(), existing.string());
  }
  return existing;
}

}  // namespace bert
