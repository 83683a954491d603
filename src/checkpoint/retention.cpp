#include "checkpoint/retention.h"

#include <algorithm>

#include "checkpoint/choice.h"
#include "checkpoint/run_record.h"
#include "core/folders.h"
#include "core/json.h"
#include "core/log.h"
#include "device/tuning/record.h"

namespace bert {
namespace {

constexpr const char* kRetentionFile = "retention.json";

// A link to a checkpoint that was moved elsewhere is the user's.
std::vector<OwnCheckpoint> without_links(std::vector<OwnCheckpoint> checkpoints) {
  std::erase_if(checkpoints, [](const OwnCheckpoint& checkpoint) { return is_link(checkpoint.path); });
  return checkpoints;
}

bool is_marked_to_keep(const OwnCheckpoint& checkpoint) { return is_present(checkpoint.path / kKeepFile); }

// Each set of held-out data that the phase has had keeps its best.
bool is_a_best(const OwnCheckpoint& checkpoint, const std::vector<OwnCheckpoint>& all) {
  return best_on(all, checkpoint.state.held_out) == &checkpoint;
}

// 0 for a run with no checkpoints. Where there is no record, those on disk show the least that the limit can have been.
int64_t earlier_limit(const Config& config) {
  if (!has_checkpoints(config)) return 0;
  const Path record = config.output_dir / kRetentionFile;
  if (is_file(record)) {
    const nlohmann::json keep = read_json_object(record)["keep"];
    if (keep.is_number_integer()) return keep;
    reject("{} has no whole number under 'keep'. Remove the file", record.string());
  }
  int64_t most = 0;
  for (const PhaseConfig& phase : config.phases) {
    std::vector<OwnCheckpoint> ours = without_links(own_checkpoints(config.output_dir, phase.number));
    std::erase_if(ours, is_marked_to_keep);
    most = std::max<int64_t>(most, std::ssize(ours) - (!ours.empty() && is_a_best(ours.front(), ours) ? 1 : 0));
  }
  return most;
}

// Why the user would miss this checkpoint, or nothing.
std::optional<std::string> reason_to_keep(const OwnCheckpoint& checkpoint, const Config& config) {
  for (const Path& file : relative_files_in(checkpoint.path)) {
    const std::string name = file.string();
    const bool is_ours = checkpoint.state.checksums.contains(name) || name == TrainerState::kFileName ||
                         name == partial_path(TrainerState::kFileName) || name == TuningRecord::kFileName ||
                         name == RunRecord::kFileName || TokenizerFiles::is_file_name(name) ||
                         config.module_files.contains(name);
    if (!is_ours) return fmt::format("it holds {}, which this program did not write", name);
  }
  for (const std::optional<Path>& input : {config.init_from, config.tokenizer_path, config.tuning.file}) {
    if (input && lies_within(*input, checkpoint.path)) return fmt::format("the config names {}", input->string());
  }
  const TrainerState& state = checkpoint.state;
  if (!list_checkpoints(config.output_dir, state.phase + 1).empty()) {
    const RunRecord record = RunRecord::read(config.output_dir).value_or(RunRecord());
    const auto base = record.built_on.find(state.phase + 1);
    if (base != record.built_on.end() && base->second.step == state.step) {
      return fmt::format("phase {} was built on it", state.phase + 1);
    }
  }
  return std::nullopt;
}

}  // namespace

int64_t settle_checkpoint_limit(const Config& config) {
  const CheckpointPolicy& policy = config.checkpoint;
  const int64_t keep = policy.keep_is_override ? policy.keep : std::max(policy.keep, earlier_limit(config));
  if (keep > policy.keep) {
    log::warn(
        "checkpoint.keep is {0}, but this run has kept {1} so far, and goes on keeping {1}. To give the others up, "
        "pass checkpoint.keep={0} on the command line",
        policy.keep, keep);
  }
  replace_file(config.output_dir / kRetentionFile, json_document({{"keep", keep}}));
  return keep;
}

void prune_checkpoints(const Config& config, int phase, int64_t step, int64_t keep) {
  const std::vector<OwnCheckpoint> ours = without_links(own_checkpoints(config.output_dir, phase, step));
  for (const OwnCheckpoint& checkpoint : ours) {
    // Those from before the key was set. The mark holds even if a later launch forgets the key.
    if (config.checkpoint.keeps_for_good(checkpoint.state.step) && !is_marked_to_keep(checkpoint)) {
      OutputFile(checkpoint.path / kKeepFile).finish();
    }
  }
  const int64_t surplus = std::ssize(ours) - keep;
  for (int64_t i = 0; i < surplus; ++i) {
    if (is_marked_to_keep(ours[i]) || is_a_best(ours[i], ours)) continue;
    const Path& path = ours[i].path;
    if (const auto reason = reason_to_keep(ours[i], config)) {
      log::warn("{} is kept beyond checkpoint.keep, since {}", path.string(), *reason);
      continue;
    }
    // Renamed first, so that a kill cannot leave half a checkpoint under a real name.
    const Path aside = clear_aside_path(path);
    move_path(path, aside);
    discard(aside);
  }
}

}  // namespace bert
