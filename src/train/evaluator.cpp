#include "train/evaluator.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/progress.h"
#include "data/packing.h"

namespace bert {

Scores mean_scores(const LossTotals& totals, const WorkCounts& counts) {
  const double per_token = share_of_one(counts.masked_tokens);
  const double per_sequence = share_of_one(counts.sequences);
  return {totals.token_loss * per_token, totals.tokens_correct * per_token, totals.sentence_loss * per_sequence,
          totals.sentences_correct * per_sequence};
}

Evaluator::Evaluator(const World& world, const ParameterStore& parameters, Model& model, const BatchLimits& limits,
                     StopVote votes_to_stop)
    : world_(world),
      parameters_(parameters),
      model_(model),
      limits_(limits),
      votes_to_stop_(std::move(votes_to_stop)) {}

std::optional<LossTotals> Evaluator::evaluate(const StepBatch& batch) {
  progress::enter("evaluating");
  const ProfiledRange range(parameters_.backend(), "evaluation");
  model_.reset_totals();
  for (const std::vector<Sample>& round : batch.rounds()) {
    if (votes_to_stop_()) return std::nullopt;
    if (!round.empty()) forward(round, 0, {});
  }
  return sum_over_ranks(model_.totals());
}

std::optional<std::vector<Values>> Evaluator::predict(const Samples& samples) {
  progress::enter("predicting");
  std::vector<int64_t> starts = {0};  // of each sample's rows
  for (int64_t i = 0; i < samples.size(); ++i) {
    starts.push_back(starts.back() + (limits_.sentence_task ? 1 : samples[i].masked_count()));
  }
  const int64_t width = parameters_.config().scores_per_row();
  Values all(starts.back() * width);
  // The passes are the same on any number of ranks, and so is the result.
  for (int64_t round = 0; round < samples.size(); round += limits_.sequences * world_.size()) {
    if (votes_to_stop_()) return std::nullopt;
    const int64_t first = round + limits_.sequences * world_.rank();
    const int64_t end = std::min(first + limits_.sequences, samples.size());
    std::vector<Sample> pass;
    for (int64_t i = first; i < end; ++i) pass.push_back(samples[i]);
    if (pass.empty()) continue;
    forward(pass, 0, {.predicts = true});
    const Tensor scores = model_.scores().first_rows(starts[end] - starts[first]);
    std::ranges::copy(download(parameters_.backend(), scores), all.begin() + starts[first] * width);
  }
  world_.sum(all);
  if (!std::ranges::all_of(all, [](double score) { return std::isfinite(score); })) {
    throw SharedError(ExitStatus::diverged, "the model's scores are not finite. Try precision=bf16 or precision=fp32");
  }
  std::vector<Values> by_sample;
  by_sample.reserve(samples.size());
  for (int64_t i = 0; i < samples.size(); ++i) {
    by_sample.emplace_back(all.begin() + starts[i] * width, all.begin() + starts[i + 1] * width);
  }
  return by_sample;
}

void Evaluator::forward(const std::vector<Sample>& samples, uint64_t dropout_key, const ForwardOptions& pass) {
  pack(samples, {dropout_key, limits_.sentence_task, parameters_.backend().traits().row_multiple}, packed_);
  model_.forward(packed_, pass);
}

LossTotals Evaluator::sum_over_ranks(const LossTotals& mine) const {
  std::array<double, 4> sums = {mine.token_loss, mine.tokens_correct, mine.sentence_loss, mine.sentences_correct};
  world_.sum(sums);
  return {sums[0], sums[1], sums[2], sums[3]};
}

}  // namespace bert
