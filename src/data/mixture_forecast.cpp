#include "data/mixture_forecast.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/progress.h"

namespace bert {
namespace {

// Of the full steps that give the pace. More than the fewest are taken only while they may still be exact.
constexpr int64_t kFewestStepsWalked = 256;
constexpr int64_t kMostStepsWalked = 16384;
constexpr int64_t kFewestTokensRead = 1 << 18;  // less than a block, which is read whole in any case

}  // namespace

MixtureForecast::MixtureForecast(const Mixture& mixture, uint64_t order_key) : shares_(mixture.shares()) {
  const SourcePlaces places = mixture.first_places();
  for (size_t i = 0; i < places.size(); ++i) {
    const Mixture::Source& source = mixture.sources[i];
    // Twice its share, since a source of long rows has more of the tokens than of the sequences.
    const int64_t tokens = std::clamp<int64_t>(std::llround(2 * source.share * StepForecast::kMostTokensRead),
                                               kFewestTokensRead, StepForecast::kMostTokensRead);
    const ReadingPlan reading = places[i].reading(order_key);
    sources_.emplace_back(*source.samples, reading.order_key, source.epoch_positions, tokens, reading.window_blocks);
  }
}

int64_t MixtureForecast::steps_for_tokens(const BatchSchedule& batches, int64_t tokens) {
  if (sources_.size() == 1) return only_source().steps_for_tokens(batches, tokens);
  const Walk done = walk(batches, ReadingPlan::kEndless, tokens);
  if (done.tokens >= tokens) return done.steps;
  int64_t too_few = 0;
  int64_t enough = 1;
  const auto is_enough = [&](int64_t more) { return tokens_of(samples_after(done, more)) >= tokens; };
  while (!is_enough(enough)) too_few = std::exchange(enough, 2 * enough);
  while (enough > too_few + 1) {
    const int64_t middle = std::midpoint(too_few, enough);
    (is_enough(middle) ? enough : too_few) = middle;
  }
  return done.steps + enough;
}

int64_t MixtureForecast::steps_for_positions(const BatchSchedule& batches, int64_t end) {
  return only_source().steps_for_positions(batches, end);
}

double MixtureForecast::position_after(const BatchSchedule& batches, int64_t steps) {
  return only_source().position_after(batches, steps);
}

double MixtureForecast::mean_length() {
  double mean = 0;
  for (size_t i = 0; i < shares_.size(); ++i) mean += shares_[i] * sources_[i].mean_length();
  return mean;
}

std::vector<MixtureForecast::Use> MixtureForecast::use_in(const BatchSchedule& batches, int64_t steps) {
  const Walk done = walk(batches, steps, ReadingPlan::kEndless);
  const SourceCounts samples = samples_after(done, steps - done.steps);
  std::vector<Use> uses(samples.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    if (samples[i] == 0) continue;
    uses[i] = {static_cast<double>(sources_[i].tokens_of(samples[i])),
               static_cast<double>(sources_[i].position_of(samples[i] - 1) + 1)};
  }
  return uses;
}

StepForecast& MixtureForecast::only_source() {
  if (sources_.size() > 1) fail("several sources have no position in common");
  return sources_.front();
}

MixtureForecast::Walk MixtureForecast::walk(const BatchSchedule& batches, int64_t most_steps, int64_t most_tokens) {
  BatchDivider divider(shares_, std::vector<double>(shares_.size()));
  Walk done{.samples = SourceCounts(shares_.size())};
  const auto after = [&](SourceCounts counts) {
    std::ranges::transform(counts, done.samples, counts.begin(), std::plus());
    return counts;
  };
  const auto tokens_in = [&](const SourceCounts& counts) { return tokens_of(after(counts)) - done.tokens; };
  const bool is_by_tokens = batches.full.unit == BatchUnit::tokens;
  int64_t warmup_tokens = 0;
  while (done.steps < most_steps && done.tokens < most_tokens) {
    const int64_t full_steps = done.steps - batches.warmup_steps;
    if (full_steps >= (done.tokens > StepForecast::kMostTokensRead ? kFewestStepsWalked : kMostStepsWalked)) {
      const double pace = static_cast<double>(done.tokens - warmup_tokens) / static_cast<double>(full_steps);
      done.sequences_a_step = is_by_tokens ? pace / long_run_length() : static_cast<double>(batches.full.count);
      break;
    }
    done.samples = after(divider.next(batches.at(++done.steps), tokens_in));
    done.tokens = tokens_of(done.samples);
    if (done.steps <= batches.warmup_steps) warmup_tokens = done.tokens;
    progress::tick();
  }
  return done;
}

double MixtureForecast::long_run_length() {
  constexpr int64_t kSequences = int64_t{1} << 40;
  const Walk start{.samples = SourceCounts(shares_.size()), .sequences_a_step = 1};
  return static_cast<double>(tokens_of(samples_after(start, kSequences))) / kSequences;
}

SourceCounts MixtureForecast::samples_after(const Walk& done, int64_t more_steps) const {
  SourceCounts samples = done.samples;
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] += std::llround(shares_[i] * done.sequences_a_step * static_cast<double>(more_steps));
  }
  return samples;
}

int64_t MixtureForecast::tokens_of(const SourceCounts& samples) {
  int64_t tokens = 0;
  for (size_t i = 0; i < samples.size(); ++i) tokens += sources_[i].tokens_of(samples[i]);
  return tokens;
}

}  // namespace bert
