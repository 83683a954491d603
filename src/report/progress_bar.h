// Shows how far a long piece of work has come, and how long the rest will take.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/stopwatch.h"

namespace bert {

// On a terminal the bar stays below the log while this object lives. Elsewhere it is logged every 15 seconds.
class ProgressBar {
 public:
  // Counts such as "20/100" suit steps, but say little about bytes.
  enum class Counts { shown, hidden };

  // The work in the first `count` items, where they are not alike.
  using WorkIn = std::function<double(int64_t count)>;

  // `done_before` is the work of an earlier launch, which says nothing about this one's speed.
  ProgressBar(std::string label, int64_t total, Counts counts, int64_t done_before = 0, WorkIn work_in = {});
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // `remark` ends the line.
  void show(int64_t done, const std::string& remark = "");

 private:
  std::string render(int64_t done) const;

  std::string label_;
  int64_t total_;
  Counts counts_;
  int64_t done_before_;
  WorkIn work_in_;
  bool is_terminal_;
  Stopwatch watch_;  // runs through pauses such as evaluation and saving, since the time left will have them too
  Stopwatch since_logged_;
};

}  // namespace bert
