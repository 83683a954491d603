#include "data/step_forecast.h"

#include <algorithm>
#include <cmath>

#include "core/progress.h"
#include "core/tensor.h"

namespace bert {
namespace {

constexpr int64_t kPositionsAtOnce = 256;
constexpr int64_t kSamplesForMean = 16384;
constexpr int64_t kStepsForPace = 16384;

}  // namespace

StepForecast::StepForecast(const SampleSource& source, uint64_t order_key, int64_t epoch_positions,
                           int64_t most_tokens_read, int64_t window_blocks)
    : source_(source),
      reading_{.order_key = order_key, .batch_size = kPositionsAtOnce, .window_blocks = window_blocks},
      epoch_positions_(epoch_positions),
      most_tokens_read_(most_tokens_read) {}

int64_t StepForecast::steps_for_tokens(const BatchSchedule& batches, int64_t tokens) {
  return tokens == 0 ? 0 : steps_for_samples(batches, samples_within(tokens - 1) + 1);
}

int64_t StepForecast::steps_for_positions(const BatchSchedule& batches, int64_t end) {
  return steps_for_samples(batches, samples_before(end));
}

double StepForecast::position_after(const BatchSchedule& batches, int64_t steps) {
  const Walk done = walk(batches, steps, ReadingPlan::kEndless);
  const auto position = static_cast<double>(position_of(done.samples));
  if (done.steps == steps) return position;
  const int64_t so_far = batches.full.unit == BatchUnit::tokens ? tokens_of(done.samples) : done.samples;
  return position * (1 + done.pace * static_cast<double>(steps - done.steps) / static_cast<double>(so_far));
}

double StepForecast::mean_length() {
  return static_cast<double>(tokens_of(kSamplesForMean)) / static_cast<double>(kSamplesForMean);
}

StepForecast::Walk StepForecast::walk(const BatchSchedule& batches, int64_t most_steps, int64_t most_samples) {
  const bool is_by_tokens = batches.full.unit == BatchUnit::tokens;
  Walk done;
  int64_t full_steps = 0;
  int64_t in_full_steps = 0;
  while (done.steps < most_steps && done.samples < most_samples) {
    if (full_steps >= kStepsForPace && done.samples > samples_read()) {
      done.pace = static_cast<double>(in_full_steps) / static_cast<double>(full_steps);
      break;
    }
    const int64_t count = batches.at(++done.steps).count;
    const int64_t tokens = is_by_tokens ? tokens_of(done.samples) : 0;
    done.samples = is_by_tokens ? samples_within(tokens + count) : done.samples + count;
    if (done.steps <= batches.warmup_steps) continue;
    ++full_steps;
    in_full_steps += is_by_tokens ? tokens_of(done.samples) - tokens : count;
  }
  return done;
}

int64_t StepForecast::steps_for_samples(const BatchSchedule& batches, int64_t samples) {
  const Walk done = walk(batches, ReadingPlan::kEndless, samples);
  if (done.samples >= samples) return done.steps;
  if (batches.full.unit == BatchUnit::sequences)
    return done.steps + ceil_div(samples - done.samples, batches.full.count);
  return done.steps +
         std::llround(std::ceil(static_cast<double>(tokens_of(samples) - tokens_of(done.samples)) / done.pace));
}

int64_t StepForecast::tokens_of(int64_t samples) {
  while (samples_read() <= samples && read_more()) {
  }
  return samples / samples_read() * tokens_before_.back() + tokens_before_[samples % samples_read()];
}

int64_t StepForecast::samples_within(int64_t tokens) {
  while (tokens_before_.back() <= tokens && read_more()) {
  }
  const int64_t all = tokens_before_.back();
  return tokens / all * samples_read() +
         (std::ranges::upper_bound(tokens_before_, tokens % all) - tokens_before_.begin() - 1);
}

int64_t StepForecast::position_of(int64_t sample) {
  if (!source_.has_gaps()) return sample;
  while (samples_read() <= sample && read_more()) {
  }
  return sample / samples_read() * positions_read_ + positions_[sample % samples_read()];
}

int64_t StepForecast::samples_before(int64_t position) {
  if (!source_.has_gaps()) return position;
  while (positions_read_ <= position && read_more()) {
  }
  return position / positions_read_ * samples_read() +
         (std::ranges::lower_bound(positions_, position % positions_read_) - positions_.begin());
}

bool StepForecast::read_more() {
  if (tokens_before_.back() >= most_tokens_read_ || positions_read_ / epoch_positions_ >= kMostEpochsRead) return false;
  if (!reader_) reader_.emplace(source_, reading_);
  const Samples samples = reader_->next();
  for (int64_t i = 0; i < samples.size(); ++i) {
    positions_.push_back(positions_read_ + samples[i].slot());
    tokens_before_.push_back(tokens_before_.back() + samples[i].length());
  }
  positions_read_ += kPositionsAtOnce;
  progress::tick();
  return true;
}

}  // namespace bert
