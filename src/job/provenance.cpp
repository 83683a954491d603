#include "job/provenance.h"

#include <fmt/chrono.h>

#include <cmath>
#include <random>

#include "checkpoint/choice.h"
#include "config/resolved_config.h"
#include "core/folders.h"
#include "core/log.h"
#include "core/optional_reads.h"
#include "core/text.h"
#include "job/own_folder.h"

namespace bert {
namespace {

std::string new_run_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

bool still_lies_in(const Path& output_dir, const CheckpointIdentity& base) {
  const Path path = checkpoint_path(output_dir, base.phase, base.step);
  if (!is_present(path)) return false;
  // One that is only damaged does not show that the user went back.
  const auto state = unless_bad_input([&] { return std::optional(TrainerState::read(path)); });
  return !state || CheckpointIdentity::of(*state) == base;
}

std::string branch_advice(const Path& checkpoint) {
  return fmt::format("--branch-from {} output_dir=NEW", shell_word(checkpoint.string()));
}

}  // namespace

Provenance::Provenance(const Config& config, const StartPoint& start, Stopwatch since_launch)
    : config_(config), start_(start), since_launch_(since_launch) {
  std::optional<RunRecord> earlier;
  if (!start.makes_branch && has_checkpoints(config)) {
    const Path path = config.output_dir / RunRecord::kFileName;
    earlier = RunRecord::read(config.output_dir);
    if (!earlier && is_present(path)) {
      is_name_taken_ = is_anothers_file(path);
      log::warn("{} {}", path.string(),
                is_name_taken_ ? "was not written by this program, so only the checkpoints record the launches. Move it"
                               : "is damaged, and is written again from what the checkpoint knows");
    }
  }
  if (!earlier && start.saved) earlier = RunRecord::read(*start.weights);
  record_ = earlier.value_or(RunRecord());
  if (record_.id.empty() && !start.makes_branch) record_.id = new_run_id();
  for (const LaunchRecord& launch : record_.launches) earlier_seconds_ += launch.seconds;
}

bool Provenance::require_foundations(const StartRequest& request) {
  if (!start_.saved || start_.makes_branch) return false;
  bool is_changed = false;
  for (int phase = 2; phase <= start_.saved->phase; ++phase) {
    const std::vector<CheckpointFolder> before = list_checkpoints(config_.output_dir, phase - 1);
    const auto found = record_.built_on.find(phase);
    if (found == record_.built_on.end() && !request.only_phase) warn_of_unfinished_base(phase);
    if (found == record_.built_on.end() || (before.empty() && request.only_phase)) continue;
    const CheckpointIdentity base = found->second;
    const Path path = checkpoint_path(config_.output_dir, base.phase, base.step);
    if (still_lies_in(config_.output_dir, base)) {
      if (before.back().step == base.step) continue;
      log::warn("phase {} was built on {}, and has none of that phase's later steps. To train it on those, pass {}",
                phase, path.string(), branch_advice(before.back().path));
    } else if (request.accept_changes) {
      log::warn("phase {} stays, although it was built on {}, which is gone", phase, path.string());
      record_.built_on.erase(found);
      is_changed = true;
    } else {
      reject(
          "phase {} was built on {}, which is gone or has been replaced. To go back to an earlier checkpoint, pass {}. "
          "To keep phase {} as it is, restore that folder or pass --accept-changes",
          phase, path.string(), branch_advice(before.empty() ? "CHECKPOINT" : before.back().path), phase);
    }
  }
  return is_changed;
}

// A phase from before there was a run.json does not say what it was built on, and --phase may have begun it early.
void Provenance::warn_of_unfinished_base(int phase) const {
  if (!record_.launches.empty() && record_.launches.front().start <= RunStep{phase, 0}) return;
  const std::vector<OwnCheckpoint> before = own_checkpoints(config_.output_dir, phase - 1);
  if (before.empty() || before.back().state.step >= before.back().state.phase_steps) return;
  log::warn(
      "the run stands in phase {}, although phase {} has no checkpoint of its last step. To go back to that phase, "
      "pass {}",
      start_.saved->phase, phase - 1, branch_advice(before.back().path));
}

void Provenance::record_branch(const std::string& argument, std::vector<std::string> changes) {
  record_.branched_from = {argument, start_.weights->string(), std::exchange(record_.id, new_run_id()),
                           CheckpointIdentity::of(*start_.saved), std::move(changes)};
  record_.built_on.clear();  // those checkpoints stay with the parent
}

void Provenance::add_launch(LaunchRecord launch) {
  const auto began = static_cast<std::time_t>(unix_time() - since_launch_.seconds());
  launch.time = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(began));
  launch.directory = std::filesystem::current_path().string();
  launch.start = {start_.phase, start_.resumes ? start_.saved->step : 0};
  launch.config = resolved_config(config_);
  record_.launches.push_back(std::move(launch));
  has_launch_ = true;
}

void Provenance::begin_phase(int phase, std::optional<RunStep> base) {
  record_.built_on.erase(phase);
  std::optional<int64_t> tokens = 0;
  if (base) {
    const TrainerState state = TrainerState::read(checkpoint_path(config_.output_dir, base->phase, base->step));
    record_.built_on[phase] = CheckpointIdentity::of(state);
    tokens = record_.tokens_seen(state);
  } else if (const Path copy = checkpoint_path(config_.output_dir, phase, 0); is_file(copy / TrainerState::kFileName)) {
    tokens = RunRecord::read(copy).value_or(RunRecord()).tokens_seen(TrainerState::read(copy));
  }
  record_.earlier_tokens.erase(phase);
  if (tokens) record_.earlier_tokens[phase] = *tokens;
}

std::string Provenance::write() {
  if (has_launch_) record_.launches.back().seconds = std::ceil(since_launch_.seconds() * 1e3) / 1e3;
  std::string text = record_.to_json();
  if (!is_name_taken_) replace_file(config_.output_dir / RunRecord::kFileName, text);
  return text;
}

}  // namespace bert
