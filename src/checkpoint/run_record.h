// run.json: which programs, commands and configs made a run. It lies in output_dir, and each checkpoint has it as it
// was then. docs/formats.md describes the format.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint_folder.h"
#include "core/json.h"

namespace bert {

// One start of the program that went on to train.
struct LaunchRecord {
  std::string time;  // ISO 8601, in UTC
  std::string version;
  std::string commit;  // empty if it is unknown
  std::vector<std::string> command;
  std::string directory;
  int ranks = 1;
  std::vector<std::string> hosts;  // each once
  std::string device;
  std::string precision;
  RunStep start;
  double seconds = 0;  // until its last checkpoint
  Json config;         // resolved
};

// Enough to know a checkpoint again.
struct CheckpointIdentity {
  static CheckpointIdentity of(TrainerState state) { return {state.phase, state.step, state.checksums[kWeightsFile]}; }
  bool operator==(const CheckpointIdentity&) const = default;

  int phase = 0;
  int64_t step = 0;
  std::string weights;  // their checksum
};

struct BranchOrigin {
  std::string argument;    // of --branch-from, as it was typed
  std::string checkpoint;  // where that led
  std::string parent_id;   // empty if the parent has none
  CheckpointIdentity identity;
  std::vector<std::string> changes;
};

struct RunRecord {
  static constexpr const char* kFileName = "run.json";

  // From an output_dir or a checkpoint. Nothing if the file is absent, damaged or another program's.
  static std::optional<RunRecord> read(const Path& folder);
  // An empty record in those cases. A file that is there but of no use gets a warning, which ends with `consequence`.
  static RunRecord read_or_warn(const Path& folder, std::string_view consequence);
  std::string to_json() const;

  // Of the last launch, or empty.
  Json last_config() const { return launches.empty() ? Json::object() : launches.back().config; }
  // The real tokens of the phases before this one, and of the whole run up to this state. A run from before they were
  // counted has neither.
  std::optional<int64_t> tokens_before(int phase) const;
  std::optional<int64_t> tokens_seen(const TrainerState& state) const;

  std::vector<LaunchRecord> launches;  // in a branch, they begin with the parent's
  std::string id;
  std::optional<BranchOrigin> branched_from;
  std::map<int, CheckpointIdentity> built_on;  // by phase: the checkpoint in this folder that it began from
  std::map<int, int64_t> earlier_tokens;       // by phase
};

}  // namespace bert
