#include "report/metrics_file.h"

#include <algorithm>

#include "core/errors.h"
#include "core/json.h"
#include "core/progress.h"

namespace bert {
namespace {

constexpr int64_t kPieceBytes = 1 << 20;  // and the longest line that is taken for a record

struct MetricsLine {
  int64_t start;
  std::string_view text;  // empty for a line that is too long
  bool has_line_end;
};

// The lines from offset `first` on, of which the first may be part of one.
void for_each_line(const InputFile& file, int64_t first, const std::function<void(const MetricsLine&)>& visit) {
  std::string piece;
  std::optional<int64_t> long_line;  // the start of one that is being skipped
  while (first < file.size()) {
    piece.resize(std::min(kPieceBytes, file.size() - first));
    file.read(first, piece.data(), std::ssize(piece));
    std::string_view rest = piece;
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
      visit({long_line.value_or(first), rest.substr(0, long_line ? 0 : end), true});
      long_line.reset();
      first += static_cast<int64_t>(end) + 1;
    }
    if (!rest.empty() && first + std::ssize(rest) == file.size()) {
      return visit({long_line.value_or(first), long_line ? "" : rest, false});
    }
    if (std::ssize(rest) < kPieceBytes) continue;
    long_line = long_line.value_or(first);
    first += kPieceBytes;
  }
}

class Rewinder {
 public:
  enum class Fate { goes, stays, stays_as_earlier_step };

  explicit Rewinder(const TrainerState& start)
      : start_(start), of_this_phase_(fmt::format(R"({{"phase":{},)", start.phase)) {}

  Fate fate_of(std::string_view line) const {
    // Spares the parsing of all other phases. With a space, the line is not as we wrote it.
    if (line.starts_with(R"({"phase":)") && line.ends_with('}') && !line.starts_with(of_this_phase_) &&
        line.find(' ') == std::string_view::npos) {
      return Fate::stays;
    }
    const Json record = try_parse_json(line);
    if (!record.is_object()) return Fate::goes;
    if (record.value("phase", Json()) != start_.phase) return Fate::stays;
    const bool is_step = record.contains("loss");
    const bool is_done_again = !is_step && (start_.evaluation_pending || start_.step == 0);
    if (record.value("step", Json()) > start_.step - (is_done_again ? 1 : 0)) return Fate::goes;
    return is_step ? Fate::stays_as_earlier_step : Fate::stays;
  }

 private:
  const TrainerState& start_;
  std::string of_this_phase_;
};

struct Survey {
  bool reaches_start = false;      // it met a step that stays, so nothing before that can be in question
  std::optional<int64_t> changes;  // where the first line starts that cannot stay as it is
  bool keeps_later_lines = false;
};

Survey survey_from(const InputFile& file, int64_t first, const Rewinder& rewinder) {
  Survey survey;
  for_each_line(file, first, [&](const MetricsLine& line) {
    if (first > 0 && line.start == first) return;
    const Rewinder::Fate fate = rewinder.fate_of(line.text);
    survey.reaches_start |= fate == Rewinder::Fate::stays_as_earlier_step;
    if (!survey.changes && (fate == Rewinder::Fate::goes || !line.has_line_end)) survey.changes = line.start;
    survey.keeps_later_lines |= survey.changes && fate != Rewinder::Fate::goes;
  });
  return survey;
}

void copy_what_stays(const InputFile& file, int64_t first_change, const Rewinder& rewinder, OutputFile& copy) {
  std::string piece;
  for (int64_t done = 0; done < first_change; done += std::ssize(piece)) {
    piece.resize(std::min(kPieceBytes, first_change - done));
    file.read(done, piece.data(), std::ssize(piece));
    copy.write(piece);
  }
  piece.clear();
  for_each_line(file, first_change, [&](const MetricsLine& line) {
    if (rewinder.fate_of(line.text) != Rewinder::Fate::goes) piece.append(line.text).push_back('\n');
    if (std::ssize(piece) >= kPieceBytes) copy.write(std::exchange(piece, {}));
  });
  copy.write(piece);
}

// With each whole record's text, step and fields.
void for_each_record(const Path& path, const std::function<void(std::string_view, RunStep, const Json&)>& visit) {
  for_each_line(InputFile(path), 0, [&](const MetricsLine& line) {
    progress::tick();
    const Json record = try_parse_json(line.text);
    const auto has_count = [&](const char* key) { return record.contains(key) && record[key].is_number_integer(); };
    if (has_count("phase") && has_count("step")) visit(line.text, {record["phase"], record["step"]}, record);
  });
}

}  // namespace

void copy_metrics(const Path& from, const Path& to, RunStep last) {
  replace_file(to, [&](OutputFile& copy) {
    std::string piece;
    for_each_record(from, [&](std::string_view text, RunStep step, const Json& /*record*/) {
      if (step <= last) piece.append(text).push_back('\n');
      if (std::ssize(piece) >= kPieceBytes) copy.write(std::exchange(piece, {}));
    });
    copy.write(piece);
  });
}

std::optional<double> recorded_rate(const Path& path, RunStep step) {
  std::optional<double> rate;
  if (!is_file(path)) return rate;
  for_each_record(path, [&](std::string_view /*text*/, RunStep at, const Json& record) {
    if (at == step && record.value("lr", Json()).is_number()) rate = record["lr"];
  });
  return rate;
}

Path rewind_metrics(const Path& path, const TrainerState& start) {
  if (!is_file(path)) return path;
  const InputFile file(path);
  const Rewinder rewinder(start);
  Survey survey;
  // At step 0 no step stays, so only the whole file can show that none of the phase's is left.
  for (int64_t bytes = start.step > 0 ? 64 << 10 : file.size();; bytes *= 8) {
    survey = survey_from(file, std::max<int64_t>(0, file.size() - bytes), rewinder);
    if (survey.reaches_start || bytes >= file.size()) break;
  }
  if (!survey.changes) return path;
  if (survey.keeps_later_lines) {
    replace_file(path, [&](OutputFile& copy) { copy_what_stays(file, *survey.changes, rewinder, copy); });
  } else {
    std::filesystem::resize_file(path, *survey.changes);
  }
  return path;
}

}  // namespace bert
