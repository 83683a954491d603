#include "job/run.h"

#include <algorithm>

#include "checkpoint/choice.h"
#include "cluster/host.h"
#include "core/folders.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "device/checks/job_checks.h"
#include "job/branch.h"
#include "job/gpu_preparation.h"
#include "job/own_folder.h"
#include "job/phase_loop.h"
#include "job/preflight.h"
#include "job/provenance.h"
#include "job/recipe_guard.h"
#include "job/source_use.h"
#include "job/start_point.h"
#include "report/status_file.h"
#include "train/freezing.h"
#include "train/memory_plan.h"

namespace bert {
namespace {

class Run {
 public:
  Run(const World& world, Watchdog& watchdog, const Config& config, const RunOptions& options, const Workload& workload)
      : world_(world),
        watchdog_(watchdog),
        config_(config),
        options_(options),
        workload_(workload),
        last_phase_(options.only_phase.value_or(narrow<int>(config.phases.size()))),
        lease_(config.output_dir),
        stop_(world, config.output_dir, options.time_budget) {}
  ~Run() { watchdog_.set_listener({}); }

  void execute() {
    if (options_.branch_from) world_.on_root([&] { require_folder_apart(config_, *options_.branch_from); });
    // A folder that exists is leased before it is read. A new one is made only when every check has passed.
    const bool folder_exists = world_.from_root([&] { return is_folder(config_.output_dir); });
    if (folder_exists) acquire_lease();
    progress::enter("looking for a checkpoint");
    start_ = find_start_point(world_, config_, options_);
    bool is_record_outdated = false;
    world_.on_root([&] {
      is_record_outdated = provenance_.emplace(config_, start_, since_launch_).require_foundations(options_);
    });
    if (start_.phase > last_phase_) {
      check_start();
      folder_exists ? tidy_after_a_kill() : make_folder();
      world_.on_root([&] {
        if (lease_.is_held()) take_up_folder(is_record_outdated);
      });
      report_nothing_to_do();
      return;
    }
    device_ = open_device(world_, config_.device, config_.attention_shape());
    GpuPreparation gpu(world_, device_, config_, start_.saved ? start_.weights : std::nullopt);
    const bool keeps_resumed_size = start_.resumes && gpu.keeps_resumed_size();
    plan(keeps_resumed_size);
    show_rank_map(world_, device_);
    try_all_reduce(world_, device_);
    gpu.prepare(plans_, keeps_resumed_size);
    tuning_ = gpu.tuning_document();
    load();
    folder_exists ? tidy_after_a_kill() : make_folder();
    if (world_.is_root()) watchdog_.remove_notes_of_earlier_jobs();
    watchdog_.set_listener([this](const std::string& message) { record_fault(Error(ExitStatus::lost_rank, message)); });
    try {
      train();
    } catch (const std::exception& error) {
      // A fault that only this rank knows of ends the job at once, so it is this rank that must record it.
      if (world_.is_root() || dynamic_cast<const SharedError*>(&error) == nullptr) record_fault(error);
      throw;
    }
  }

 private:
  void acquire_lease() {
    progress::enter("taking the lease on output_dir");
    const auto attempt = [&] {
      // A folder that cannot be written to needs no lease: it holds a finished run, or is refused later.
      if (!is_writable_folder(config_.output_dir) || lease_.try_acquire()) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      return false;
    };
    while (!world_.from_root(attempt)) {
    }
  }

  void tidy_after_a_kill() const {
    world_.on_root([&] {
      for (const PhaseConfig& phase : config_.phases) {
        if (lease_.is_held()) remove_unfinished_checkpoints(config_.output_dir, phase.number);
      }
    });
  }

  void make_folder() {
    world_.on_root([&] { with_retries([&] { std::filesystem::create_directories(config_.output_dir); }); });
    acquire_lease();
    world_.on_root([&] {
      if (has_checkpoints(config_)) {
        reject("another job wrote to {} while this one started. Run the same command again",
               config_.output_dir.string());
      }
    });
  }

  // Once the plans are open, if there is anything to train.
  void check_start() {
    world_.on_root([&] {
      if (!plans_.empty() || start_.makes_branch) require_writable(config_.output_dir);
      if (start_.weights && !plans_.empty())
        weights_ = StartingWeights::check(*start_.weights, config_, start_.saved.has_value());
      auto changes =
          require_same_recipe(config_, start_, plans_.empty() ? nullptr : &plans_.front(), options_.accept_changes);
      if (start_.makes_branch) provenance_->record_branch(*options_.branch_from, std::move(changes));
      require_own_folder(config_, plans_);
    });
    warn_of_changes_without_effect(world_, config_, start_, workload_);
  }

  // On rank 0, with the lease held.
  void take_up_folder(bool writes_record) {
    if (writes_record || start_.makes_branch) provenance_->write();
    if (start_.makes_branch) copy_from_parent(config_, start_);
    // A kill may have come between a checkpoint and its links.
    if (has_checkpoints(config_))
      link_latest_and_best(config_.output_dir,
                           {start_.saved ? start_.saved->phase : 0, start_.saved ? start_.saved->step : 0});
  }

  bool is_last_of_run(int phase) const { return phase == std::ssize(config_.phases); }

  void report_nothing_to_do() const {
    log::info("{} has finished phase {}: there is nothing to do. Other data or settings need another output_dir",
              config_.output_dir.string(), last_phase_);
    // A kill may have come between the last checkpoint and its status.
    world_.on_root([&] {
      if (!is_last_of_run(last_phase_) || !lease_.is_held()) return;
      write_status(config_.output_dir, RunState::finished, last_phase_, start_.saved->step, "every phase is done");
    });
    if (is_last_of_run(last_phase_)) world_.on_root([&] { tell_of_model(*start_.saved); });
  }

  void tell_of_model(const TrainerState& last) const {
    const bool has_own_folder = !workload_.final_model.empty() && is_folder(workload_.final_model);
    const Path model =
        has_own_folder ? workload_.final_model : checkpoint_path(config_.output_dir, last.phase, last.step);
    log::info("the model is in {}. For a folder to publish, run: bert_model export {} DIR", model.string(),
              shell_word(config_.output_dir.string()));
  }

  void plan(bool keeps_resumed_size) {
    for (int phase = start_.phase; phase <= last_phase_; ++phase) {
      plans_.push_back(
          PhasePlan::open(world_, config_, config_.phases[phase - 1], workload_.model, workload_.open_task));
      if (options_.check_finite) plans_.back().options.observer = require_finite_result;
    }
    check_start();
    world_.together([&] {
      std::optional<MicroBatchSize> resumed_size;
      if (keeps_resumed_size) resumed_size = {start_.saved->micro_batch_size, start_.saved->micro_batch_tokens};
      const MemoryPlan memory = plan_memory(*device_.backend, config_, world_.size(), plans_, resumed_size);
      spare_host_bytes_ =
          device_.backend->traits().is_host ? memory.unused_bytes * world_.local_size() : host::memory_bytes() / 2;
    });
    log::info("model: {} layers, hidden size {}, vocabulary {}, {} parameters", config_.model.num_hidden_layers,
              config_.model.hidden_size, config_.model.vocab_size, ParameterTable(workload_.model).parameter_count());
    tell_of_frozen_tensors(workload_.model);
    warn_of_missing_tokenizer(config_);
    for (const PhasePlan& plan : plans_) {
      const bool resumes = start_.resumes && &plan == &plans_.front();
      places_.push_back(resumes ? resumed_places(plan, *start_.saved) : plan.task->training_data().first_places());
      world_.on_root([&] { tell_of_planned_use(plan, places_.back(), resumes ? start_.saved->step : 0); });
    }
  }

  // Rank 0 reads or draws the weights and sends them to the others, so the replicas start identical.
  void load() {
    progress::enter("loading the weights");
    world_.together([&] { replica_.emplace(*device_.backend, config_, workload_.model); });
    const Replica& replica = **replica_;
    const Parameter& flat = replica.parameters.flat();
    const bool keeps_moments = start_.resumes || (start_.weights && !plans_.front().config.reset_optimizer);
    device_.backend->zero(flat.master);
    replica.optimizer.zero_moments();
    world_.on_root([&] {
      if (!start_.weights) {
        log::info("starting from random weights, seed {}", config_.seed);
        replica.parameters.initialize_all(config_.seed);
        return;
      }
      log::info("{} {}", start_.resumes ? "resuming from" : "starting from the weights in", start_.weights->string());
      load_weights(weights_, config_, replica);
      if (keeps_moments && has_moments(*start_.weights)) {
        load_moments(weights_, replica);
      } else if (keeps_moments) {
        log::warn("reset_optimizer is false, but {} has no moments: they start at 0", start_.weights->string());
      }
    });
    device_.communicator->broadcast(flat.master);
    if (keeps_moments) {
      device_.communicator->broadcast(replica.optimizer.first_moment());
      device_.communicator->broadcast(replica.optimizer.second_moment());
    }
    device_.backend->refresh_weights(flat);
  }

  LaunchRecord describe_launch() const {
    LaunchRecord launch = options_.launch;
    launch.ranks = world_.size();
    for (const std::string& host : world_.gather(world_.host())) {
      if (std::ranges::count(launch.hosts, host) == 0) launch.hosts.push_back(host);
    }
    launch.device = device_.backend->traits().description;
    launch.precision = name_of(device_.backend->traits().precision);
    return launch;
  }

  CheckpointNotes checkpoint_notes() {
    CheckpointNotes notes = {{RunRecord::kFileName, provenance_->write()}};
    if (!tuning_.empty()) notes[TuningRecord::kFileName] = tuning_;
    return notes;
  }

  // The state before the plan's first step.
  TrainerState begin_phase(const PhasePlan& plan) {
    const std::optional<TrainerState> before = &plan == &plans_.front() ? start_.saved : state_;
    world_.on_root([&] {
      provenance_->begin_phase(plan.config.number,
                               before ? std::optional(RunStep{before->phase, before->step}) : std::nullopt);
    });
    return {.phase = plan.config.number};
  }

  void train() {
    const LaunchRecord launch = describe_launch();
    world_.on_root([&] {
      for (const PhasePlan& plan : plans_) plan.task->claim_results();
      provenance_->add_launch(launch);
      take_up_folder(/*writes_record=*/true);
      if (!tuning_.empty()) replace_file(config_.output_dir / TuningRecord::kFileName, tuning_);
    });
    Saver saver(
        world_, config_, **replica_, [this] { return checkpoint_notes(); }, spare_host_bytes_);
    const JobParts job{world_, config_, device_, **replica_, saver, stop_, lease_, provenance_};
    int64_t steps_allowed = options_.stop_after.value_or(std::numeric_limits<int64_t>::max());
    for (const PhasePlan& plan : plans_) {
      if (steps_allowed == 0 || stop_.is_stopping()) break;
      const bool is_first = &plan == &plans_.front();
      state_ = is_first && start_.resumes ? *start_.saved : begin_phase(plan);
      state_.places = places_[plan.config.number - start_.phase];
      state_.phase_steps = plan.schedule.steps;
      // A phase that was shortened to a step already taken still needs its last evaluation.
      if (state_.step >= state_.phase_steps && state_.step > 0) state_.evaluation_pending = true;
      state_.micro_batch_size = plan.options.limits.full_rows();
      state_.micro_batch_tokens = plan.options.limits.tokens;
      state_.recipe = recipe_of(config_, plan);
      if (!is_first && plan.config.reset_optimizer) (*replica_)->optimizer.zero_moments();
      (*replica_)->parameters.redefine(plan.model);
      const int64_t steps = std::clamp<int64_t>(state_.phase_steps - state_.step, 0, steps_allowed);
      PhaseLoop(job, plan, state_).run(state_.step + steps);
      tell_of_use_so_far(plan, state_);
      steps_allowed -= steps;
    }
    report_end(steps_allowed == 0);
  }

  void report_end(bool used_all_steps) const {
    const bool finished = !stop_.is_stopping() && is_last_of_run(state_.phase) && state_.step >= state_.phase_steps;
    std::string reason = "every phase is done";
    std::string cause;
    if (stop_.is_stopping()) {
      cause = stop_.explain().cause;
      reason = fmt::format("{}; the same command goes on from here", stop_.explain().reason);
    } else if (!finished && used_all_steps) {
      cause = "stop_after";
      reason = fmt::format("--stop-after {} was reached; the same command goes on from here", *options_.stop_after);
    } else if (!finished) {
      cause = "phase";
      reason = fmt::format("--phase {} is done; run again without it to go on", state_.phase);
    }
    world_.on_root([&] {
      lease_.require_held();
      write_status(config_.output_dir, finished ? RunState::finished : RunState::paused, state_.phase, state_.step,
                   reason, cause);
      stop_.remove_stop_file();
    });
    log::info("{} at phase {} step {}: {}", finished ? "finished" : "paused", state_.phase, state_.step, reason);
    if (finished && config_.trains()) world_.on_root([&] { tell_of_model(state_); });
  }

  void record_fault(const std::exception& fault) const {
    try {
      if (!world_.is_root() || lease_.is_held())
        write_fault_status(config_.output_dir, state_.phase, state_.step, fault);
    } catch (const std::exception& second) {
      log::warn("{}", second.what());  // the first fault is the one to report
    }
  }

  const World& world_;
  Watchdog& watchdog_;
  const Config& config_;
  const RunOptions& options_;
  const Workload& workload_;
  int last_phase_;
  Lease lease_;
  StopConditions stop_;
  Stopwatch since_launch_;
  StartPoint start_;
  std::optional<Provenance> provenance_;  // on rank 0
  StartingWeights weights_;               // on rank 0, if start_ has any
  Device device_;
  int64_t spare_host_bytes_ = 0;
  std::vector<PhasePlan> plans_;      // the phases still to train
  std::vector<SourcePlaces> places_;  // where each of them starts in its data
  std::string tuning_;                // the text of tuning.json, if the run is tuned
  std::optional<Planned<Replica>> replica_;
  TrainerState state_;
};

}  // namespace

void run_training(const World& world, Watchdog& watchdog, const Config& config, const RunOptions& options,
                  const Workload& workload) {
  require_same_config(world, config);
  for (const std::string& warning : config.warnings) log::warn("{}", warning);
  Run(world, watchdog, config, options, workload).execute();
}

}  // namespace bert
