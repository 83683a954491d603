#include "job/branch.h"

#include <algorithm>

#include "core/folders.h"
#include "core/log.h"
#include "core/optional_reads.h"
#include "core/progress.h"
#include "report/metrics_file.h"
#include "report/tensorboard.h"

namespace bert {
namespace {

// Returns the checksum of what it wrote.
std::string copy_with_checksum(const Path& from, const Path& to) {
  const InputFile source(from);
  std::filesystem::create_directories(to.parent_path());
  OutputFile copy(to, OutputFile::Mode::bulk);
  std::string piece;
  for (int64_t done = 0; done < source.size(); done += std::ssize(piece)) {
    piece.resize(std::min<int64_t>(1 << 22, source.size() - done));
    source.read(done, piece.data(), std::ssize(piece));
    copy.write(piece);
    progress::tick();
  }
  return copy.finish();
}

void copy_checkpoint(const Path& from, const TrainerState& state, const Path& to) {
  const auto write = [&](const Path& aside) {
    // The user's own links are left behind, and so is the mark that keeps the parent's checkpoint.
    std::map<std::string, std::string> copied;
    for (const Path& file : relative_files_in(from)) {
      if (file != kKeepFile && is_file(from / file)) copied[file] = copy_with_checksum(from / file, aside / file);
    }
    if (copied.contains(TrainerState::kFileName) && std::ranges::includes(copied, state.checksums)) return;
    reject("{} changed or was pruned while it was copied. Branch from a checkpoint that its run keeps", from.string());
  };
  write_folder(to, write, [&](const Path& aside) { move_path(aside, to); });
}

// TensorBoard drops the later steps by itself when the branch's own events begin, as it does after a resume.
void copy_events(const Path& parent, const Path& output_dir, int last_phase) {
  for (int phase = 1; phase <= last_phase; ++phase) {
    for (const Path& file : list_folder(events_folder(parent, phase))) {
      if (!is_file(file) || is_litter(file)) continue;
      with_retries([&] { copy_with_checksum(file, events_folder(output_dir, phase) / file.filename()); });
    }
  }
}

[[noreturn]] void refuse_branch_point(const std::string& argument) {
  if (const std::optional<Path> latest = NotableCheckpoints::of(argument).latest) {
    reject("--branch-from {} is a run's folder. Name one of its checkpoints, such as {}", argument, latest->string());
  }
  if (is_file(Path(argument) / "config.json")) {
    reject(
        "--branch-from {} has no {}, and so no moments or place in the data. To start from its weights, set "
        "init_from",
        argument, TrainerState::kFileName);
  }
  reject("--branch-from '{}' is not a checkpoint. Give a folder such as RUN/checkpoints/phase-1/global_step_500",
         argument);
}

}  // namespace

void require_folder_apart(const Config& config, const std::string& argument) {
  if (argument.empty()) refuse_branch_point(argument);
  const Path output = real_path(config.output_dir);
  const auto holds_output = [&](const Path& folder) {
    const Path outer = real_path(folder);
    return std::ranges::mismatch(outer, output).in1 == outer.end();
  };
  const std::optional<Path> parent = run_of(argument);
  const bool is_parents =
      parent && ((holds_output(*parent) && lies_within(*parent, output)) || holds_output(checkpoints_folder(*parent)));
  if (!is_parents && !(is_file(Path(argument) / TrainerState::kFileName) && holds_output(argument))) return;
  reject("--branch-from leaves the run of {} as it is, but output_dir is {}. Pass output_dir=NEW for the branch",
         argument, config.output_dir.string());
}

OwnCheckpoint find_branch_point(const Config& config, const std::string& argument, std::optional<int> only_phase) {
  if (argument.empty() || !is_file(Path(argument) / TrainerState::kFileName)) refuse_branch_point(argument);
  const Path path = std::filesystem::canonical(argument);  // a parent that goes on moves its link latest
  if (const auto damage = find_damage(path))
    reject("{} is damaged ({}). Branch from another checkpoint", argument, *damage);
  const TrainerState state = TrainerState::read(path);
  if (state.phase > std::ssize(config.phases)) {
    reject("{} is of phase {}, but the config has {}. Give a branch all the parent's phases up to that one", argument,
           state.phase, counted(std::ssize(config.phases), "phase"));
  }
  if (!config.trains()) reject("--branch-from goes on training, but epochs is 0. To score {}, set init_from", argument);
  if (only_phase && (only_phase < state.phase || only_phase > state.phase + 1)) {
    reject("{} is of phase {}, so phase {} cannot go on from it. Leave --phase out", argument, state.phase,
           *only_phase);
  }
  return {path, state};
}

RunStep require_same_branch(const Config& config, const std::string& argument) {
  const std::optional<BranchOrigin> origin = RunRecord::read(config.output_dir).value_or(RunRecord()).branched_from;
  const auto named =
      unless_bad_input([&] { return std::optional(CheckpointIdentity::of(TrainerState::read(argument))); });
  // The words count too: the parent may since have pruned the checkpoint, or moved its link latest.
  if (!origin || (origin->argument != argument && origin->identity != named)) {
    reject(
        "{} already holds a run that is not a branch of {}. Choose a new output_dir, or leave --branch-from out to "
        "resume that run",
        config.output_dir.string(), argument);
  }
  log::info("{} is already a branch of {}, and goes on where it stands", config.output_dir.string(),
            origin->checkpoint);
  return {origin->identity.phase, origin->identity.step};
}

void copy_from_parent(const Config& config, const StartPoint& start) {
  progress::enter("copying the parent's checkpoint");
  const TrainerState& state = *start.saved;
  const Path& output_dir = config.output_dir;
  if (start.history && is_file(*start.history / kMetricsFile)) {
    copy_metrics(*start.history / kMetricsFile, output_dir / kMetricsFile, {state.phase, state.step});
    copy_events(*start.history, output_dir, state.phase);
  } else {
    log::warn("{} does not lie in a run's folder with a {}, so the branch's metrics begin after its step {}",
              start.weights->string(), kMetricsFile, state.step);
    replace_file(output_dir / kMetricsFile, "");
  }
  // This comes last, since a folder with a checkpoint counts as a finished copy.
  const Path copy = checkpoint_path(output_dir, state.phase, state.step);
  copy_checkpoint(*start.weights, state, copy);
  with_retries([&] {
    for (const Path& folder : {copy.parent_path(), checkpoints_folder(output_dir), output_dir}) sync_folder(folder);
  });
}

}  // namespace bert
