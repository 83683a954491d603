#include "report/status_file.h"

#include "cluster/world.h"
#include "core/errors.h"
#include "core/json.h"

namespace bert {
namespace {

const char* word_for(RunState state) {
  switch (state) {
    case RunState::running:
      return "running";
    case RunState::paused:
      return "paused";
    case RunState::finished:
      return "finished";
    case RunState::diverged:
      return "diverged";
    case RunState::failed:
      return "failed";
  }
  fail("a run is in no known state");
}

// Launchers change exit statuses, so job scripts go by this.
const char* cause_of(const std::exception& fault) {
  if (status_of(fault) == ExitStatus::bad_input) return "input";
  if (status_of(fault) == ExitStatus::lost_rank) return "lost_rank";
  return is_storage_fault(fault) ? "storage" : "system";
}

}  // namespace

void write_status(const Path& output_dir, RunState state, int phase, int64_t step, const std::string& reason,
                  const std::string& cause) {
  replace_file(
      output_dir / "status.json",
      json_document(
          {{"state", word_for(state)}, {"phase", phase}, {"step", step}, {"reason", reason}, {"cause", cause}}));
}

void write_fault_status(const Path& output_dir, int phase, int64_t step, const std::exception& fault) {
  const bool diverged = status_of(fault) == ExitStatus::diverged;
  write_status(output_dir, diverged ? RunState::diverged : RunState::failed, phase, step, fault.what(),
               diverged ? "" : cause_of(fault));
}

}  // namespace bert
