#include "train/pretraining.h"

#include <unistd.h>

#include <algorithm>

#include "core/log.h"
#include "core/text.h"
#include "train/checkpoint.h"
#include "train/phase_loop.h"
#include "train/recipe.h"
#include "train/start_point.h"

namespace bert {
namespace {

// Left for the loader, MPI and the libraries' own buffers.
constexpr double kUnplannedMemoryShare = 0.1;

Recipe recipe_of(const Config& config, const PhasePlan& plan) {
  return phase_recipe(config, plan.config, plan.train.fingerprint());
}

// Ranks on different hosts may see different files under the same names.
void require_same_config(const World& world, const Config& config) {
  std::string settings = fmt::format(
      "{} {} {} {} {} {}", config.checkpoint.every_steps, config.checkpoint.every_minutes, config.eval.every_steps,
      config.eval.max_sequences, config.gradient_checkpointing, config.loss_scale_growth_steps);
  settings += fmt::format(" {} {}", config.device.kind ? static_cast<int>(*config.device.kind) : -1,
                          config.device.precision ? name_of(*config.device.precision) : "auto");
  for (const PhaseConfig& phase : config.phases) {
    settings += fmt::format(" {} {} {}", phase.micro_batch_size.value_or(0), phase.reset_optimizer,
                            phase.eval_data.paths.size());
    for (const auto& [key, value] : phase_recipe(config, phase, "")) settings += " " + value;
  }
  const std::string on_root = world.from_root([&] { return settings; });
  world.together([&] {
    if (settings != on_root) reject("the config or tokenizer differs from rank 0's. Give every host the same files");
  });
}

void require_writable(const Path& output_dir) {
  Path existing = std::filesystem::absolute(output_dir);
  for (std::error_code ignored; !std::filesystem::exists(existing, ignored);) existing = existing.parent_path();
  if (!is_folder(existing) || access(existing.c_str(), W_OK | X_OK) != 0) {
    reject("output_dir is {}, but {} is not a folder that can be written to. Choose another output_dir",
           output_dir.string(), existing.string());
  }
}

class Run {
 public:
  Run(const World& world, const Config& config, const RunOptions& options)
      : world_(world),
        config_(config),
        options_(options),
        last_phase_(options.only_phase.value_or(narrow<int>(config.phases.size()))),
        device_(open_device(world, config.device)),
        start_(find_start_point(world, config, options.only_phase)) {}

  void execute() {
    for (int phase = start_.phase; phase <= last_phase_; ++phase) {
      plans_.push_back(PhasePlan::open(world_, config_, config_.phases[phase - 1]));
      plans_.back().model.check_finite = options_.check_finite;
    }
    if (plans_.empty()) {
      report_nothing_to_do();
      return;
    }
    world_.on_root([&] {
      require_writable(config_.output_dir);
      if (start_.weights) config_.model.require_shape_of(*start_.weights);
      require_same_recipe();
    });
    world_.together([&] { allocate(); });
    load();
    try {
      train();
    } catch (const std::exception& error) {
      report_fault(error);
      throw;
    }
  }

 private:
  bool is_last_of_run(int phase) const { return phase == std::ssize(config_.phases); }

  void report_nothing_to_do() const {
    log::info("{} has finished phase {}: there is nothing to do", config_.output_dir.string(), last_phase_);
    // A kill may have come between the last checkpoint and its status.
    world_.on_root([&] {
      if (!is_last_of_run(last_phase_) || access(config_.output_dir.c_str(), W_OK) != 0) return;
      write_status(config_.output_dir, RunState::finished, last_phase_, start_.saved->step, "every phase is done");
    });
  }

  void require_same_recipe() const {
    if (!start_.saved) return;
    const Recipe current = start_.resumes ? recipe_of(config_, plans_.front()) : model_recipe(config_);
    const std::string changes = join(differences(start_.saved->recipe, current), "; ");
    if (changes.empty()) return;
    if (!options_.accept_changes) {
      reject(
          "the settings differ from those of {} ({}). Undo that, pass --accept-changes, or choose another output_dir",
          start_.weights->string(), changes);
    }
    log::warn("going on with changed settings ({})", changes);
  }

  void allocate() {
    Backend& backend = *device_.backend;
    const int64_t share = backend.traits().memory_bytes;
    const auto budget = static_cast<int64_t>(static_cast<double>(share) * (1 - kUnplannedMemoryShare));
    const int64_t learner_bytes = Planned<Learner>::bytes(backend, config_);
    if (learner_bytes > budget) {
      reject(
          "the weights, gradients and moments need {}, and a rank may use {}. Start fewer ranks on each host, or "
          "choose a smaller model",
          format_bytes(learner_bytes), format_bytes(budget));
    }
    const ParameterStore& parameters = (*learner_.emplace(backend, config_)).parameters;
    for (PhasePlan& plan : plans_) {
      const bool resumed = start_.resumes && &plan == &plans_.front();
      plan.fit(backend, parameters, budget - learner_bytes, world_.size(),
               resumed ? std::optional(start_.saved->micro_batch_size) : std::nullopt);
    }
    log::info("model: {} layers, hidden size {}, vocabulary {}, {} parameters", config_.model.num_hidden_layers,
              config_.model.hidden_size, config_.model.vocab_size, parameters.table().parameter_count());
  }

  // Rank 0 reads or draws the weights and sends them round, so the replicas start identical.
  void load() {
    const Learner& learner = **learner_;
    const Parameter& flat = learner.parameters.flat();
    const bool keeps_moments = start_.resumes || (start_.weights && !plans_.front().config.reset_optimizer);
    device_.backend->zero(flat.master);
    learner.optimizer.zero_moments();
    world_.on_root([&] {
      if (!start_.weights) {
        log::info("starting from random weights, seed {}", config_.seed);
        learner.parameters.initialize_all(config_.seed);
        return;
      }
      log::info("{} {}", start_.resumes ? "resuming from" : "starting from the weights in", start_.weights->string());
      load_weights(*start_.weights, config_, learner);
      if (keeps_moments && has_moments(*start_.weights)) {
        load_moments(*start_.weights, learner);
      } else if (keeps_moments) {
        log::warn("reset_optimizer is false, but {} has no moments: they start at 0", start_.weights->string());
      }
    });
    device_.communicator->broadcast(flat.master);
    if (keeps_moments) {
      device_.communicator->broadcast(learner.optimizer.first_moment());
      device_.communicator->broadcast(learner.optimizer.second_moment());
    }
    device_.backend->refresh_weights(flat);
  }

  void train() {
    int64_t steps_allowed = options_.stop_after.value_or(std::numeric_limits<int64_t>::max());
    for (const PhasePlan& plan : plans_) {
      if (steps_allowed == 0) break;
      const bool is_first = &plan == &plans_.front();
      state_ = is_first && start_.resumes ? *start_.saved : TrainerState{.phase = plan.config.number};
      state_.phase_steps = plan.config.schedule.steps;
      state_.micro_batch_size = plan.model.limits.sequences;
      state_.recipe = recipe_of(config_, plan);
      if (!is_first && plan.config.reset_optimizer) (*learner_)->optimizer.zero_moments();
      const int64_t steps = std::clamp<int64_t>(state_.phase_steps - state_.step, 0, steps_allowed);
      PhaseLoop(world_, config_, device_, **learner_, plan, state_).run(state_.step + steps);
      steps_allowed -= steps;
    }
    report_end(steps_allowed == 0);
  }

  void report_end(bool was_stopped) const {
    const bool finished = is_last_of_run(state_.phase) && state_.step >= state_.phase_steps;
    std::string reason = "every phase is done";
    if (!finished && was_stopped) {
      reason = fmt::format("--stop-after {} was reached; the same command goes on from here", *options_.stop_after);
    } else if (!finished) {
      reason = fmt::format("--phase {} is done; run again without it to go on", state_.phase);
    }
    world_.on_root([&] {
      write_status(config_.output_dir, finished ? RunState::finished : RunState::paused, state_.phase, state_.step,
                   reason);
    });
    log::info("{} at phase {} step {}: {}", finished ? "finished" : "paused", state_.phase, state_.step, reason);
  }

  void report_fault(const std::exception& error) const {
    // A fault that only this rank knows of ends the job at once, so it is this rank that must record it.
    if (!world_.is_root() && dynamic_cast<const SharedError*>(&error) != nullptr) return;
    const RunState state = status_of(error) == ExitStatus::diverged ? RunState::diverged : RunState::failed;
    try {
      write_status(config_.output_dir, state, state_.phase, state_.step, error.what());
    } catch (const std::exception& second) {
      log::warn("{}", second.what());  // the first fault is the one to report
    }
  }

  const World& world_;
  const Config& config_;
  const RunOptions& options_;
  int last_phase_;
  Device device_;
  StartPoint start_;
  std::vector<PhasePlan> plans_;  // the phases still to train
  std::optional<Planned<Learner>> learner_;
  TrainerState state_;
};

}  // namespace

void run_pretraining(const World& world, const Config& config, const RunOptions& options) {
  require_same_config(world, config);
  world.together([&] {
    if (options.only_phase > std::ssize(config.phases)) {
      reject("--phase {} does not exist. Give a number from 1 to {}", *options.only_phase, config.phases.size());
    }
  });
  for (const std::string& warning : config.warnings) log::warn("{}", warning);
  Run(world, config, options).execute();
}

}  // namespace bert
