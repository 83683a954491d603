#include "train/phase_loop.h"

#include <cmath>

#include "core/log.h"
#include "core/random.h"
#include "train/checkpoint.h"

namespace bert {
namespace {

constexpr double kStatusSeconds = 5;

bool is_multiple(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

void require_finite(const StepMetrics& metrics, int phase) {
  if (std::isfinite(metrics.grad_norm) && std::isfinite(metrics.scores.loss())) return;
  const std::string in_fp16 =
      fmt::format(", even at a loss scale of {}. Use precision=bf16 if the card has it", metrics.loss_scale);
  throw Error(ExitStatus::diverged,
              fmt::format("phase {} diverged at step {}: the loss is {} and the gradient's norm {}{}. Lower "
                          "learning_rate or lengthen the warm-up; --debug names the first non-finite op",
                          phase, metrics.step, metrics.scores.loss(), metrics.grad_norm,
                          metrics.loss_scale > 0 ? in_fp16 : ""));
}

}  // namespace

PhaseLoop::PhaseLoop(const World& world, const Config& config, const Device& device, Learner& learner,
                     const PhasePlan& plan, TrainerState& state)
    : world_(world),
      config_(config),
      learner_(learner),
      plan_(plan),
      state_(state),
      stepper_(world, device, learner, plan.model),
      saved_step_(state.step) {
  world.on_root([&] {
    std::filesystem::create_directories(config.output_dir);
    write_status(config.output_dir, RunState::running, state.phase, state.step, "");
    remove_unfinished_checkpoints(config.output_dir, state.phase);
    reporter_.emplace(config.output_dir, state, plan.config.sentence_task, world.size());
  });
  log::info("phase {} goes from step {} to {}: {} sequences in {} shards, global batch {}, micro-batch {}", state.phase,
            state.step, state.phase_steps, plan.train.rows(), plan.train.shards().size(), plan.config.global_batch_size,
            state.micro_batch_size);
  if (plan.eval) read_evaluation_set();
}

void PhaseLoop::read_evaluation_set() {
  // A fixed key: runs with different seeds are scored on the same sequences.
  const int64_t size = std::min(config_.eval.max_sequences, plan_.eval->rows());
  ShareReader reader(*plan_.eval, {.batch_size = size, .batches = 1, .rank = world_.rank(), .ranks = world_.size()});
  evaluation_set_.emplace(
      world_, [&] { return reader.next(); }, size, state_.micro_batch_size);
}

void PhaseLoop::run(int64_t last_step) {
  Prefetcher prefetcher(plan_.train,
                        {.order_key = child_key(root_key(config_.seed, RandomUse::sample_order), state_.phase),
                         .first_position = state_.samples,
                         .batch_size = plan_.config.global_batch_size,
                         .batches = last_step - state_.step,
                         .rank = world_.rank(),
                         .ranks = world_.size()});
  while (state_.step < last_step) {
    take_step(prefetcher);
    if (state_.step == state_.phase_steps || is_multiple(state_.step, config_.eval.every_steps)) evaluate();
    if (save_is_due() || state_.step == last_step) save();
    if (world_.is_root() && since_status_.seconds() > kStatusSeconds) {
      write_status(config_.output_dir, RunState::running, state_.phase, state_.step, "");
      since_status_.lap();
    }
  }
}

StepBatch PhaseLoop::next_batch(Prefetcher& prefetcher) {
  try {
    return {world_, [&] { return prefetcher.next(); }, plan_.config.global_batch_size, state_.micro_batch_size};
  } catch (const SharedError&) {
    if (state_.step > saved_step_) save();  // a bad row must not cost the steps before it
    throw;
  }
}

void PhaseLoop::take_step(Prefetcher& prefetcher) {
  const Stopwatch data_watch;
  const StepBatch batch = next_batch(prefetcher);
  StepMetrics metrics{.step = state_.step + 1,
                      .epoch = state_.samples / plan_.train.rows() + 1,
                      .learning_rate = plan_.config.schedule.rate(state_.step + 1),
                      .data_seconds = data_watch.seconds(),
                      .save_seconds = std::exchange(unreported_save_seconds_, 0)};
  const uint64_t phase_key = child_key(root_key(config_.seed, RandomUse::dropout), state_.phase);
  stepper_.train(batch, child_key(phase_key, metrics.step), state_.loss_scale, metrics);
  world_.together([&] {
    require_finite(metrics, state_.phase);
    if (reporter_) reporter_->step(metrics);
  });
  if (metrics.loss_scale > 0) state_.loss_scale.count_clean_step(config_.loss_scale_growth_steps);
  state_.step = metrics.step;
  state_.samples += batch.sequences();
  state_.eval_mlm_loss.reset();
}

void PhaseLoop::evaluate() {
  if (!evaluation_set_) return;
  const Scores scores = stepper_.evaluate(*evaluation_set_);
  state_.eval_mlm_loss = scores.mlm_loss;
  world_.on_root([&] { reporter_->evaluation(state_.step, scores); });
}

bool PhaseLoop::save_is_due() const {
  const CheckpointPolicy& policy = config_.checkpoint;
  const bool overdue_here = policy.every_minutes > 0 && since_save_.seconds() >= 60 * policy.every_minutes;
  const bool overdue = world_.minimum(overdue_here ? 1 : 0) == 1;  // the ranks' clocks differ
  return overdue || is_multiple(state_.step, policy.every_steps);
}

void PhaseLoop::save() {
  const Stopwatch watch;
  world_.on_root([&] {
    reporter_->sync();
    const Path path = save_checkpoint(config_, learner_, state_);
    log::info("saved {} in {:.1f} s", path.string(), watch.seconds());
  });
  saved_step_ = state_.step;
  unreported_save_seconds_ += watch.seconds();
  since_save_.lap();
}

}  // namespace bert
