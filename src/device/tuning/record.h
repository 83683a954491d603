// What tuning measured and chose, as tuning.json holds it. docs/formats.md describes the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

inline constexpr const char* kPlainName = "plain";

struct Candidate {
  bool is_admitted() const { return flaw.empty(); }

  std::string name;
  std::optional<double> microseconds;  // on the slowest rank; absent if it did not run
  std::optional<double> error;         // against the plain path, on the worst rank
  std::string flaw;                    // why it may not be used
  std::string detail;                  // what the name stands for, if it is only a place in a library's list
};

struct Choice {
  std::string op;
  std::string shape;
  std::string chosen = kPlainName;
  std::vector<Candidate> candidates;  // the plain one first
};

// What must stay the same for a choice to hold.
struct TuningEnvironment {
  std::string describe() const { return card + "; " + libraries + "; " + precision; }
  bool operator==(const TuningEnvironment&) const = default;

  std::string card;
  std::string libraries;
  std::string precision;
};

struct TuningRecord {
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kFileName = "tuning.json";

  static TuningRecord read(const Path& path);
  static TuningRecord from_json(const std::string& text, const Path& source);
  std::string to_json() const;

  const Choice* find(const std::string& op, const std::string& shape) const;
  // In place of any for the same op and shape.
  void put(const Choice& choice);

  TuningEnvironment environment;
  std::vector<Choice> choices;
};

}  // namespace bert
