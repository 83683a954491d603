#include "report/status_file.h"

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

}  // namespace

void write_status(const Path& output_dir, RunState state, int phase, int64_t step, const std::string& reason,
                  const std::string& cause) {
  replace_file(
      output_dir / "status.json",
      json_document(
          {{"state", word_for(state)}, {"phase", phase}, {"step", step}, {"reason", reason}, {"cause", cause}}));
}

}  // namespace bert
