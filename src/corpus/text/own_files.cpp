#include "corpus/text/own_files.h"

#include "core/text.h"
#include "corpus/earlier_output.h"
#include "tokenizer/tokenizer_files.h"

namespace bert {
bool is_named_as_product(const Path& file) {
  const std::string name = file.filename().string();
  return TokenizerFiles::is_file_name(name) || is_shard_name(name) || name.ends_with(".safetensors") ||
         is_any_of(name, {"config.json", "trainer_state.json", "tuning.json"});
}

RunFolders::RunFolders(const std::vector<Path>& files) {
  for (const Path& file : files) {
    const std::string name = file.filename().string();
    if (name.starts_with("phase-") && name.ends_with(".txt") && file.parent_path().filename() == "logs") {
      folders_.insert(file.parent_path().parent_path());
    }
  }
}

bool RunFolders::own(const Path& file) const {
  if (folders_.empty()) return false;
  for (Path entry = file; entry.has_relative_path(); entry = entry.parent_path()) {
    if (!folders_.contains(entry.parent_path())) continue;
    const std::string name = entry.filename().string();
    if (is_any_of(name, {"checkpoints", "jobs", "logs", "model", "tensorboard", "metrics.jsonl", "predictions.json",
                         "results.json", "status.json", "retention.json", "run.json", "written.json", "STOP"}) ||
        (name.starts_with("lease-") && name.ends_with(".json"))) {
      return true;
    }
  }
  return false;
}

}  // namespace bert
