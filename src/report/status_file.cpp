#include "report/status_file.h"

#include <array>

#include "core/json.h"

namespace bert {

void write_status(const Path& output_dir, RunState state, int phase, int64_t step, const std::string& reason,
                  const std::string& cause) {
  constexpr std::array kNames = {"running", "paused", "finished", "diverged", "failed"};
  const char* name = kNames.at(static_cast<size_t>(state));
  replace_file(
      output_dir / "status.json",
      json_document({{"state", name}, {"phase", phase}, {"step", step}, {"reason", reason}, {"cause", cause}}));
}

}  // namespace bert
