#include "train/stepper.h"

#include <algorithm>
#include <cmath>

#include "backend/tunable.h"
#include "core/progress.h"
#include "data/packing.h"
#include "train/losses.h"

namespace bert {

Stepper::Stepper(const World& world, const Device& device, Replica& replica, const PhasePlan& plan,
                 StopVote votes_to_stop)
    : world_(world),
      backend_(*device.backend),
      communicator_(*device.communicator),
      replica_(replica),
      votes_to_stop_(std::move(votes_to_stop)),
      limits_(plan.options.limits),
      losses_(plan.model.head->losses()),
      model_(backend_, replica.parameters, plan.options),
      reducer_(communicator_, replica.exact_sums.present() ? replica.exact_sums : replica.parameters.flat().grad),
      evaluator_(world, replica.parameters, *model_, limits_, votes_to_stop_) {
  if (Tunable* gpu = backend_.tunable()) gpu->use_tactics(plan.tactics);
  replica.optimizer.train_only(trained_tensors(replica.parameters.table(), limits_.sentence_task));
  replica.optimizer.set_peak_rate(plan.schedule.peak_rate);
}

bool Stepper::train(const StepBatch& batch, uint64_t dropout_key, double data_seconds, LossScale& scale,
                    StepMetrics& metrics) {
  const ProfiledRange range(backend_, "step");
  StepClock clock(backend_);
  const WorkCounts& counts = batch.counts();
  const bool is_scaled = backend_.traits().dtype == DType::f16;
  LossScale tried = scale;
  const double loss_terms = term_count(losses_.front(), counts);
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
  const LossSums own_sums = model_->loss_sums();
  const LossSums sums = clock.time_exchange([&] { return sum_over_ranks(world_, own_sums); });
  metrics.scores = mean_scores(losses_, sums, counts, limits_.sentence_task);
  metrics.sequences = counts.sequences;
  metrics.tokens = counts.tokens;
  metrics.flops = training_flops(replica_.parameters.model(), replica_.parameters.table(), counts);
  RankTimes times = clock.finish();
  times.data = data_seconds;
  times.flops = batch.own_flops();
  metrics.ranks = world_.gather(times);
  return true;
}

bool Stepper::sum_gradients(const StepBatch& batch, uint64_t dropout_key, double loss_scale, StepClock& clock) {
  progress::enter("computing gradients");
  const WorkCounts& counts = batch.counts();
  const ForwardOptions options{.dropout = true, .loss_weights = loss_weights(losses_, counts, loss_scale)};
  const auto micro_batches = static_cast<double>(std::max<int64_t>(1, batch.fixed_micro_batch_count()));
  const ExactSum exact{replica_.parameters.flat().grad, replica_.exact_sums, static_cast<float>(loss_scale),
                       static_cast<float>(0x1p62 / micro_batches)};
  const bool is_exact = exact.sums.present();
  const Model::GradientListener send_buckets = [&](int64_t offset) { reducer_.complete_from(offset); };

  backend_.zero(exact.gradient);
  if (is_exact) backend_.zero(exact.sums);
  model_->reset_loss_sums();
  for (const std::vector<Sample>& micro_batch : batch.micro_batches()) {
    if (clock.time_exchange(votes_to_stop_)) return false;
    if (micro_batch.empty()) continue;
    pack(micro_batch, {dropout_key, limits_.sentence_task, backend_.traits().row_multiple}, packed_);
    model_->forward(packed_, options);
    // The gradient is complete only in the last micro-batch, so only then can it be sent while backward goes on.
    model_->backward(!is_exact && &micro_batch == &batch.micro_batches().back() ? send_buckets : nullptr);
    if (is_exact) backend_.add_exactly(exact);
  }
  progress::enter("summing gradients");
  reducer_.finish();
  if (is_exact) backend_.round_sums(exact);
  return true;
}

}  // namespace bert
