#include "train/stepper.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/tunable.h"
#include "core/progress.h"

namespace bert {

Stepper::Stepper(const World& world, const Device& device, Replica& replica, const PhasePlan& plan,
                 StopVote votes_to_stop)
    : world_(world),
      backend_(*device.backend),
      communicator_(*device.communicator),
      replica_(replica),
      votes_to_stop_(std::move(votes_to_stop)),
      limits_(plan.model.limits),
      model_(backend_, replica.parameters, plan.model),
      reducer_(communicator_, replica.exact_sums.present() ? replica.exact_sums : replica.parameters.flat().grad),
      evaluator_(world, replica.parameters, *model_, limits_, votes_to_stop_) {
  if (Tunable* gpu = backend_.tunable()) gpu->use_tactics(plan.tactics);
  replica.optimizer.train_only(trained_tensors(replica.parameters.table(), limits_.sentence_task));
}

bool Stepper::train(const StepBatch& batch, uint64_t dropout_key, double data_seconds, LossScale& scale,
                    StepMetrics& metrics) {
  const ProfiledRange range(backend_, "step");
  StepClock clock(backend_);
  const WorkCounts& counts = batch.counts();
  const bool is_scaled = backend_.traits().dtype == DType::f16;
  LossScale tried = scale;
  const bool is_pretraining = replica_.parameters.config().head.kind == HeadConfig::Kind::pretraining;
  const double loss_terms = is_pretraining ? counts.masked_tokens : counts.sequences;
  if (is_scaled) tried.start_if_unset(loss_terms);
  while (true) {
    const double factor = is_scaled ? tried.value : 1;
    if (!sum_gradients(batch, dropout_key, factor, clock)) return false;
    const ProfiledRange updating(backend_, "update");
    metrics.grad_norm =
        clock.time_update([&] { return replica_.optimizer.step(metrics.step, metrics.learning_rate, factor); });
    clock.add_wait(communicator_.take_wait_seconds());
    // The norm is of the summed gradient, so all ranks see an overflow together.
    if (!is_scaled || std::isfinite(metrics.grad_norm) || !tried.shrink(loss_terms)) break;
    ++metrics.overflows;
  }
  scale = tried;
  if (is_scaled) metrics.loss_scale = scale.value;
  const LossTotals own_totals = model_->totals();
  metrics.scores = mean_scores(clock.time_exchange([&] { return evaluator_.sum_over_ranks(own_totals); }), counts);
  metrics.sequences = counts.sequences;
  metrics.tokens = counts.tokens;
  metrics.flops = training_flops(replica_.parameters.config(), counts);
  RankTimes times = clock.finish();
  times.data = data_seconds;
  times.tokens = static_cast<double>(batch.own_tokens());
  metrics.ranks = gather(times);
  return true;
}

bool Stepper::sum_gradients(const StepBatch& batch, uint64_t dropout_key, double loss_scale, StepClock& clock) {
  progress::enter("computing gradients");
  // Dividing by the global counts makes the ranks' and rounds' gradients simply add up.
  const WorkCounts& counts = batch.counts();
  const ForwardOptions pass{.dropout = true,
                            .token_scale = static_cast<float>(loss_scale * share_of_one(counts.masked_tokens)),
                            .sentence_scale = static_cast<float>(loss_scale * share_of_one(counts.sequences))};
  const double passes = std::ceil(counts.sequences / static_cast<double>(limits_.sequences));
  const ExactSum exact{replica_.parameters.flat().grad, replica_.exact_sums, static_cast<float>(loss_scale),
                       static_cast<float>(0x1p62 / passes)};
  const bool is_exact = exact.sums.present();
  const Model::GradientListener send_buckets = [&](int64_t offset) { reducer_.complete_from(offset); };

  backend_.zero(exact.gradient);
  if (is_exact) backend_.zero(exact.sums);
  model_->reset_totals();
  for (const std::vector<Sample>& round : batch.rounds()) {
    if (clock.time_exchange(votes_to_stop_)) return false;
    if (round.empty()) continue;
    evaluator_.forward(round, dropout_key, pass);
    model_->backward(!is_exact && &round == &batch.rounds().back() ? send_buckets : nullptr);
    if (is_exact) backend_.add_exactly(exact);
  }
  progress::enter("summing gradients");
  reducer_.finish();
  if (is_exact) backend_.round_sums(exact);
  return true;
}

std::vector<RankTimes> Stepper::gather(const RankTimes& mine) const {
  const std::array own = {mine.compute, mine.data, mine.communication, mine.tokens, mine.update};
  std::vector<double> fields(own.size() * world_.size());
  std::ranges::copy(own, &fields[own.size() * world_.rank()]);
  world_.sum(fields);
  std::vector<RankTimes> ranks;
  for (size_t i = 0; i < fields.size(); i += own.size())
    ranks.push_back({fields[i], fields[i + 1], fields[i + 2], fields[i + 3], fields[i + 4]});
  return ranks;
}

}  // namespace bert
