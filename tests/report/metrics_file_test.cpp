#include "report/metrics_file.h"

#include <gtest/gtest.h>

#include "core/json.h"
#include "tests/support/scratch_folder.h"

namespace bert::testing {
namespace {

std::string steps(int phase, int first, int last) {
  std::string text;
  for (int step = first; step <= last; ++step)
    text += json_line({{"phase", phase}, {"step", step}, {"loss", 1}}) + "\n";
  return text;
}

TEST(MetricsFile, LosesOnlyThePhasesLaterRecordsHoweverFarBackTheyBegin) {
  const ScratchFolder folder;
  const Path path = folder.path / "metrics.jsonl";
  for (const int step : {0, 1, 9000, 29999, 30000}) {
    for (const std::string& after : {std::string(), steps(3, 1, 5000)}) {
      replace_file(path, steps(1, 1, 10) + steps(2, 1, 30000) + after + R"({"phase":2,"st)");
      rewind_metrics(path, {.phase = 2, .step = step, .phase_steps = 40000});
      EXPECT_TRUE(read_file(path, 1 << 30) == steps(1, 1, 10) + steps(2, 1, step) + after) << step;
    }
  }
}

TEST(MetricsFile, LosesARunOfZerosOfAnyLengthAndEndsItsLastLine) {
  const ScratchFolder folder;
  const Path path = folder.path / "metrics.jsonl";
  for (const int zeros : {1, (1 << 20) - 1, 1 << 20, 2 << 20, 2500000}) {
    const std::string hole(zeros, '\0');
    const std::string clean = steps(1, 1, 10);
    for (const std::string& text :
         {clean + hole, steps(1, 1, 5) + hole + "\n" + steps(1, 6, 10), clean.substr(0, clean.size() - 1)}) {
      replace_file(path, text);
      rewind_metrics(path, {.phase = 2, .phase_steps = 5});
      EXPECT_TRUE(read_file(path, 1 << 30) == clean) << zeros;
    }
  }
}

}  // namespace
}  // namespace bert::testing
