#include "job/phase_loop.h"

#include <algorithm>
#include <cmath>

#include "checkpoint/choice.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/random.h"
#include "job/source_use.h"
#include "report/status_file.h"
#include "train/micro_batch_size.h"

namespace bert {
namespace {

constexpr double kStatusSeconds = 3;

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

PhaseLoop::PhaseLoop(const JobParts& job, const PhasePlan& plan, TrainerState& state)
    : job_(job),
      plan_(plan),
      state_(state),
      data_(plan.task->training_data()),
      step_rules_(plan.step_rules(job.config.device.reproducible)),
      stepper_(job.world, job.device, job.replica, plan, [&stop = job.stop] { return stop.vote(); }),
      best_(job.world, job.config, job.device, *plan.task, state),
      saved_step_(state.step) {
  const Path& output_dir = job.config.output_dir;
  const std::vector<std::string> hosts = job.world.gather(job.world.host());
  job.world.on_root([&] {
    write_status(output_dir, RunState::running, state.phase, state.step, "");
    const Provenance& provenance = *job.provenance;
    const RunSoFar so_far{provenance.tokens_before(state.phase), [&provenance] { return provenance.run_seconds(); }};
    with_retries([&] {
      reporter_.emplace(job.config, state, plan.batches, hosts, job.device.backend->traits().peak_flops, so_far);
    });
  });
  log::info("phase {} goes from step {} to {}: {}, global batch {}, micro-batch {}", state.phase, state.step,
            state.phase_steps, plan.task->summary().description, plan.batches.describe(),
            describe_size(plan.options.limits));
  plan.task->prepare_evaluation(job.world, step_rules_);
}

void PhaseLoop::run(int64_t last_step) {
  const Config& config = job_.config;
  if (state_.phase_steps == 0) {  // epochs: 0
    evaluate();
    return;
  }
  BatchFeed feed(job_.world, data_, plan_.order_key, state_.places, plan_.batches.full, last_step - state_.step);
  if (state_.evaluation_pending && evaluate()) {
    job_.world.on_root([&] {
      reporter_->sync();
      replace_file(checkpoint_path(config.output_dir, state_.phase, state_.step) / TrainerState::kFileName,
                   state_.to_json());
      link_latest_and_best(config.output_dir, {state_.phase, state_.step});
    });
  }
  if (config.eval.at_start && state_.step == 0 && !evaluate()) return;
  while (state_.step < last_step) {
    const int64_t epoch = data_.epoch_at(state_.places);
    if (!take_step(feed) || (evaluation_is_due(epoch) && !evaluate())) break;
    if (state_.step < last_step && save_is_due()) save(Saving::in_background);
  }
  if (reporter_) reporter_->finish();
  save(Saving::now);
}

StepBatch PhaseLoop::next_batch(BatchFeed& feed) {
  try {
    return {job_.world, feed.next(plan_.batches.at(state_.step + 1)), step_rules_};
  } catch (const SharedError&) {
    save(Saving::now);  // a bad row must not cost the steps before it
    throw;
  }
}

bool PhaseLoop::take_step(BatchFeed& feed) {
  job_.saver.poll();
  job_.stop.expect_save_seconds(job_.world.is_root() ? job_.saver.write_seconds() : 0);
  const Stopwatch data_watch;
  const StepBatch batch = next_batch(feed);
  StepMetrics metrics{.step = state_.step + 1,
                      .epoch = data_.epoch_at(state_.places),
                      .learning_rate = plan_.schedule.rate(state_.step + 1),
                      .save_seconds = std::exchange(unreported_save_seconds_, 0),
                      .batch_is_growing = state_.step < plan_.batches.warmup_steps,
                      .sources = use_between(state_.places, feed.places())};
  if (state_.tokens) metrics.phase_tokens = *state_.tokens + std::llround(batch.counts().tokens);
  const uint64_t phase_key = child_key(root_key(job_.config.seed, RandomUse::dropout), state_.phase);
  if (!stepper_.train(batch, child_key(phase_key, metrics.step), data_watch.seconds(), state_.loss_scale, metrics)) {
    return false;
  }
  progress::enter("writing the metrics");
  job_.world.together([&] {
    require_finite(metrics, state_.phase);
    if (reporter_) report(metrics);
  });
  if (metrics.loss_scale > 0) state_.loss_scale.count_clean_step(job_.config.loss_scale_growth_steps);
  state_.loss_scale.follow_batch(plan_.batches.at(metrics.step).count, plan_.batches.at(metrics.step + 1).count);
  state_.step = metrics.step;
  state_.samples += std::llround(metrics.sequences);
  state_.places = feed.places();
  state_.tokens = metrics.phase_tokens;
  state_.learning_rate = metrics.learning_rate;
  state_.ranking_loss.reset();
  state_.scores.clear();
  state_.held_out.clear();
  return true;
}

void PhaseLoop::report(const StepMetrics& metrics) {
  // A lease is lost only to a much longer silence than this, so nothing is written after losing it.
  if (since_status_.seconds() > kStatusSeconds) {
    job_.lease.require_held();
    write_status(job_.config.output_dir, RunState::running, state_.phase, metrics.step, "");
    since_status_.lap();
  }
  reporter_->step(metrics);
}

bool PhaseLoop::evaluation_is_due(int64_t epoch_before) const {
  const bool ends_epoch = data_.epoch_at(state_.places) > epoch_before;
  return state_.step == state_.phase_steps || is_multiple(state_.step, job_.config.eval.every_steps) ||
         (state_.ranking.is_set() && ends_epoch);
}

bool PhaseLoop::evaluate() {
  const std::optional<NamedValues> scores = plan_.task->evaluate(stepper_.evaluator());
  state_.evaluation_pending = !scores;
  if (!scores) return false;
  for (const auto& [name, value] : *scores) {
    if (name == plan_.task->summary().ranking_loss) state_.ranking_loss = value;
    if (std::isfinite(value)) state_.scores[name] = value;
  }
  if (!scores->empty()) state_.held_out = plan_.task->summary().held_out;
  best_.consider(state_);
  if (state_.step >= state_.phase_steps) {
    job_.saver.wait();
    state_.evaluation_pending = !best_.write_results(stepper_.evaluator(), state_);
    if (state_.evaluation_pending) return false;
  }
  if (scores->empty()) return true;
  job_.world.on_root([&] {
    job_.lease.require_held();
    reporter_->evaluation(state_.step, *scores);
  });
  return true;
}

bool PhaseLoop::save_is_due() const {
  const CheckpointPolicy& policy = job_.config.checkpoint;
  const bool overdue_here = policy.every_minutes > 0 && since_save_.seconds() >= 60 * policy.every_minutes;
  const bool overdue = job_.world.minimum(overdue_here ? 1 : 0) == 1;  // the ranks' clocks differ
  const bool is_best = state_.step == state_.best_step;
  return overdue || is_best || is_multiple(state_.step, policy.every_steps) || policy.keeps_for_good(state_.step);
}

void PhaseLoop::save(Saving saving) {
  const Stopwatch watch;
  job_.saver.wait();
  if (state_.step == saved_step_) return;
  job_.world.on_root([&] {
    job_.lease.require_held();
    reporter_->sync();
  });
  saving == Saving::now ? job_.saver.save_now(state_) : job_.saver.save_in_background(state_);
  saved_step_ = state_.step;
  unreported_save_seconds_ += watch.seconds();
  since_save_.lap();
}

}  // namespace bert
