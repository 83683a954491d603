#include "job/preflight.h"

#include "config/recipe.h"
#include "core/folders.h"
#include "core/log.h"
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
  Path existing = nearest_present(output_dir);
  if (!is_writable_folder(existing)) {
    reject("output_dir is {}, but {} is not a folder that can be written to. Choose another output_dir",
           output_dir.string(), existing.string());
  }
  return existing;
}

void warn_of_missing_tokenizer(const Config& config) {
  if (config.tokenizer || config.missing_tokenizer) return;
  log::warn(
      "tokenizer is not set, so the checkpoints will have none, and neither transformers nor bert_finetune can give "
      "them text. Set it to the vocabulary that the shards were made with, as in tokenizer=vocab.txt");
}

}  // namespace bert
