#include "report/metrics_file.h"

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"

namespace bert {
namespace {

struct Rewound {
  std::string text;
  bool reaches_start = false;  // it has a step that stays, so nothing before it can be in question
};

Rewound rewind(std::string_view text, const TrainerState& start) {
  const std::string of_this_phase = fmt::format(R"({{"phase":{},)", start.phase);
  const bool evaluates_again = start.evaluation_pending || start.phase_steps == 0;
  Rewound kept;
  for (const std::string_view line : split_lines(text)) {
    // Spares the parsing of all earlier phases. With a space, the line is not as we wrote it.
    const bool is_of_another_phase = line.starts_with(R"({"phase":)") && line.ends_with('}') &&
                                     !line.starts_with(of_this_phase) && line.find(' ') == std::string_view::npos;
    if (!is_of_another_phase) {
      const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!record.is_object()) continue;
      if (record.value("phase", Json()) == start.phase) {
        const bool is_step = record.contains("loss");
        if (record.value("step", Json()) > start.step - (evaluates_again && !is_step ? 1 : 0)) continue;
        kept.reaches_start |= is_step;
      }
    }
    kept.text.append(line).push_back('\n');
  }
  return kept;
}

}  // namespace

Path rewind_metrics(const Path& path, const TrainerState& start) {
  if (!is_file(path)) return path;
  const InputFile file(path);
  const auto read = [&](int64_t first, int64_t end) {
    std::string text(end - first, '\0');
    file.read(first, text.data(), end - first);
    return text;
  };
  for (int64_t bytes = 64 << 10;; bytes *= 8) {
    std::string tail = read(std::max<int64_t>(0, file.size() - bytes), file.size());
    if (bytes < file.size()) tail.erase(0, tail.find('\n') + 1);
    const Rewound kept = rewind(tail, start);
    if (!kept.reaches_start && bytes < file.size()) continue;
    const int64_t before = file.size() - std::ssize(tail);
    if (!tail.starts_with(kept.text)) {
      replace_file(path, read(0, before) + kept.text);
    } else if (tail != kept.text) {
      std::filesystem::resize_file(path, before + kept.text.size());
    }
    return path;
  }
}

}  // namespace bert
