#include "train/stepper.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/stopwatch.h"

namespace bert {
namespace {

// A batch with no masked token has an MLM loss of 0.
double share_of_one(int64_t count) { return 1.0 / static_cast<double>(std::max<int64_t>(1, count)); }

}  // namespace

Stepper::Stepper(const World& world, const Device& device, Learner& learner, const ModelOptions& options)
    : world_(world),
      backend_(*device.backend),
      communicator_(*device.communicator),
      learner_(learner),
      sentence_task_(options.limits.sentence_task),
      model_(backend_, learner.parameters, options),
      reducer_(communicator_, learner.parameters.flat().grad) {
  learner.optimizer.train_only(trained_tensors(learner.parameters.table(), sentence_task_));
}

void Stepper::train(const StepBatch& batch, uint64_t dropout_key, LossScale& scale, StepMetrics& metrics) {
  const Stopwatch whole;
  const bool is_scaled = backend_.traits().dtype == DType::f16;
  if (is_scaled) scale.start_if_unset(batch.masked_tokens());
  double communication = 0;
  while (true) {
    const double factor = is_scaled ? scale.value : 1;
    sum_gradients(batch, dropout_key, factor);
    metrics.grad_norm = learner_.optimizer.step(metrics.step, metrics.learning_rate, factor);
    communication += communicator_.take_wait_seconds();
    // The norm is of the summed gradient, so all ranks see an overflow together.
    if (!is_scaled || std::isfinite(metrics.grad_norm) || !scale.shrink(batch.masked_tokens())) break;
    ++metrics.overflows;
  }
  if (is_scaled) metrics.loss_scale = scale.value;
  const Stopwatch scoring;
  metrics.scores = global_scores(batch);
  communication += scoring.seconds();

  std::array<double, 3> seconds = {whole.seconds() - communication, communication, metrics.data_seconds};
  world_.sum(seconds);
  metrics.compute_seconds = seconds[0] / world_.size();
  metrics.communication_seconds = seconds[1] / world_.size();
  metrics.data_seconds = seconds[2] / world_.size();
  metrics.sequences = batch.sequences();
  metrics.tokens = batch.tokens();
}

Scores Stepper::evaluate(const StepBatch& batch) {
  model_->reset_totals();
  for (const std::vector<Sample>& round : batch.rounds()) {
    if (!round.empty()) forward(round, 0, {});
  }
  return global_scores(batch);
}

void Stepper::sum_gradients(const StepBatch& batch, uint64_t dropout_key, double loss_scale) {
  // Dividing by the global counts makes the ranks' and rounds' gradients simply add up.
  const PassOptions pass{.dropout = true,
                         .token_scale = static_cast<float>(loss_scale * share_of_one(batch.masked_tokens())),
                         .sentence_scale = static_cast<float>(loss_scale * share_of_one(batch.sequences()))};
  const Model::GradientListener send_buckets = [&](int64_t offset) { reducer_.complete_from(offset); };
  backend_.zero(learner_.parameters.flat().grad);
  model_->reset_totals();
  for (const std::vector<Sample>& round : batch.rounds()) {
    if (round.empty()) continue;
    forward(round, dropout_key, pass);
    model_->backward(&round == &batch.rounds().back() ? send_buckets : nullptr);
  }
  reducer_.finish();
}

void Stepper::forward(const std::vector<Sample>& samples, uint64_t dropout_key, const PassOptions& pass) {
  pack(samples, {dropout_key, sentence_task_, backend_.traits().row_multiple}, packed_);
  model_->forward(packed_, pass);
}

Scores Stepper::global_scores(const StepBatch& batch) {
  const LossTotals mine = model_->totals();
  std::array<double, 4> sums = {mine.token_loss, mine.tokens_correct, mine.sentence_loss, mine.sentences_correct};
  world_.sum(sums);
  const double per_token = share_of_one(batch.masked_tokens());
  const double per_sequence = share_of_one(batch.sequences());
  return {sums[0] * per_token, sums[1] * per_token, sums[2] * per_sequence, sums[3] * per_sequence};
}

}  // namespace bert
