#include "train/stepper.h"

#include <algorithm>
#include <array>

#include "core/stopwatch.h"

namespace bert {
namespace {

// A batch with no masked token has an MLM loss of 0.
double share_of_one(int64_t count) { return 1.0 / static_cast<double>(std::max<int64_t>(1, count)); }

}  // namespace

Stepper::Stepper(const World& world, const Device& device, Learner& learner, const ModelOptions& options)
    : world_(world),
      backend_(*device.backend),
      learner_(learner),
      sentence_task_(options.limits.sentence_task),
      model_(backend_, learner.parameters, options),
      reducer_(*device.communicator, learner.parameters.flat().grad) {
  learner.optimizer.train_only(trained_tensors(learner.parameters.table(), sentence_task_));
}

void Stepper::train(const StepBatch& batch, uint64_t dropout_key, StepMetrics& metrics) {
  const Stopwatch whole;
  double communication = 0;
  const auto communicate = [&](const auto& work) {
    const Stopwatch watch;
    work();
    communication += watch.seconds();
  };
  const Model::GradientListener send_buckets = [&](int64_t offset) {
    communicate([&] { reducer_.complete_from(offset); });
  };
  // Dividing by the global counts makes the ranks' and rounds' gradients simply add up.
  const PassOptions pass{.dropout = true,
                         .token_scale = static_cast<float>(share_of_one(batch.masked_tokens())),
                         .sentence_scale = static_cast<float>(share_of_one(batch.sequences()))};

  backend_.zero(learner_.parameters.flat().grad);
  model_->reset_totals();
  for (const std::vector<Sample>& round : batch.rounds()) {
    if (round.empty()) continue;
    forward(round, dropout_key, pass);
    model_->backward(&round == &batch.rounds().back() ? send_buckets : nullptr);
  }
  communicate([&] { reducer_.finish(); });
  metrics.grad_norm = learner_.optimizer.step(metrics.step, metrics.learning_rate);
  communicate([&] { metrics.scores = global_scores(batch); });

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
