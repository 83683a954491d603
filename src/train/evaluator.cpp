#include "train/evaluator.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/progress.h"
#include "data/packing.h"
#include "train/losses.h"

namespace bert {
namespace {

// The first sample of each micro-batch, and last their end.
std::vector<int64_t> cut_in_order(const Samples& samples, const MicroBatchCounts& most) {
  std::vector<int64_t> firsts;
  MicroBatchCounts held;
  for (int64_t i = 0; i < samples.size(); ++i) {
    const Sample sample = samples[i];
    if (i == 0 || !held.with_sequence(sample.length(), sample.masked_count()).is_within(most)) {
      firsts.push_back(i);
      held = {};
    }
    held = held.with_sequence(sample.length(), sample.masked_count());
  }
  firsts.push_back(samples.size());
  return firsts;
}

}  // namespace

Evaluator::Evaluator(const World& world, const ParameterStore& parameters, Model& model, const BatchLimits& limits,
                     StopVote votes_to_stop)
    : world_(world),
      parameters_(parameters),
      model_(model),
      limits_(limits),
      votes_to_stop_(std::move(votes_to_stop)) {}

std::optional<LossSums> Evaluator::evaluate(const StepBatch& batch) {
  progress::enter("evaluating");
  const ProfiledRange range(parameters_.backend(), "evaluation");
  // The loss goes into checkpoints and ranks them, so in a reproducible run it must not depend on who computed what.
  const bool is_reproducible = batch.fixed_micro_batch_count() > 0;
  std::vector<LossSum> by_micro_batch;
  model_.reset_loss_sums();
  for (const std::vector<Sample>& micro_batch : batch.micro_batches()) {
    if (votes_to_stop_()) return std::nullopt;
    if (micro_batch.empty()) continue;
    forward(micro_batch, {});
    if (!is_reproducible) continue;
    std::ranges::copy(model_.loss_sums(), std::back_inserter(by_micro_batch));
    model_.reset_loss_sums();
  }
  if (is_reproducible) return sum_in_fixed_order(world_, by_micro_batch, parameters_.model().head->losses().size());
  return sum_over_ranks(world_, model_.loss_sums());
}

Scores Evaluator::mean_of(const LossSums& sums, const WorkCounts& counts) const {
  return mean_scores(parameters_.model().head->losses(), sums, counts, limits_.sentence_task);
}

std::optional<std::vector<Values>> Evaluator::predict(const Samples& samples) {
  progress::enter("predicting");
  std::vector<int64_t> starts = {0};  // of each sample's rows
  for (int64_t i = 0; i < samples.size(); ++i) {
    starts.push_back(starts.back() + (limits_.sentence_task ? 1 : samples[i].masked_count()));
  }
  const int64_t width = parameters_.model().head->scores_per_row(parameters_.spec());
  Values all(starts.back() * width);
  // The micro-batches are the same on any number of ranks, and so is the result.
  const std::vector<int64_t> firsts = cut_in_order(samples, limits_.largest());
  for (int64_t done = 0; done + 1 < std::ssize(firsts); done += world_.size()) {
    if (votes_to_stop_()) return std::nullopt;
    if (done + world_.rank() + 1 >= std::ssize(firsts)) continue;
    const int64_t first = firsts[done + world_.rank()];
    const int64_t end = firsts[done + world_.rank() + 1];
    std::vector<Sample> micro_batch;
    for (int64_t i = first; i < end; ++i) micro_batch.push_back(samples[i]);
    forward(micro_batch, {.predicts = true});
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

void Evaluator::forward(const std::vector<Sample>& micro_batch, const ForwardOptions& options) {
  pack(micro_batch,
       {.sentence_task = limits_.sentence_task, .row_multiple = parameters_.backend().traits().row_multiple}, packed_);
  model_.forward(packed_, options);
}

}  // namespace bert
