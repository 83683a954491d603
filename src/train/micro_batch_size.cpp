#include "train/micro_batch_size.h"

#include <algorithm>

#include "core/text.h"

namespace bert {
namespace {

// Only sequences that are shorter than this, on average, fill a micro-batch before its tokens do. Room for one more
// costs a row of the last layer.
constexpr int64_t kShortSequence = 16;

}  // namespace

MicroBatchSize MicroBatchSize::asked_for(const PhaseConfig& phase, const DeviceTraits& traits, int64_t length) {
  if (phase.micro_batch_size || phase.micro_batch_tokens) {
    return {phase.micro_batch_size.value_or(0), phase.micro_batch_tokens.value_or(0)};
  }
  const int64_t rows = ceil_div(traits.full_speed_tokens, length);
  // cuDNN's working space goes by sequences times the longest length.
  return traits.uses_cudnn ? MicroBatchSize{.sequences = rows} : MicroBatchSize{.tokens = rows * length};
}

int64_t MicroBatchSize::full_rows(int64_t length) const {
  if (tokens == 0) return sequences;
  return sequences == 0 ? tokens / length : std::min(sequences, tokens / length);
}

MicroBatchSize MicroBatchSize::with_full_rows(int64_t rows, int64_t length) const {
  return tokens == 0 ? MicroBatchSize{.sequences = rows} : MicroBatchSize{sequences, rows * length};
}

MicroBatchSize MicroBatchSize::within_share(const BatchSize& batch, int ranks, int64_t length) const {
  const int64_t share = ceil_div(batch.count, int64_t{ranks});
  if (tokens == 0) return {.sequences = std::min(sequences, share)};
  // Shares of equal work are not of equal tokens.
  const int64_t rows = batch.unit == BatchUnit::sequences ? share : ceil_div(share, length) + (ranks > 1 ? 1 : 0);
  return {sequences, std::min(tokens, rows * length)};
}

BatchLimits MicroBatchSize::applied_to(BatchLimits limits) const {
  limits.sequences = sequences > 0 ? sequences : ceil_div(tokens, std::min(limits.length, kShortSequence));
  if (tokens > 0) limits.sequences = std::min(limits.sequences, tokens);
  limits.tokens = tokens == 0 ? 0 : std::clamp(tokens, limits.length, limits.sequences * limits.length);
  return limits;
}

std::string describe_size(const BatchLimits& limits) {
  if (limits.tokens == 0) return std::to_string(limits.sequences);
  return fmt::format("{} ({} tokens in up to {})", counted(limits.full_rows(), "full row"), limits.tokens,
                     counted(limits.sequences, "sequence"));
}

}  // namespace bert
