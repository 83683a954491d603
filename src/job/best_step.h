// Follows which step of a phase has scored best, for a task whose results come from that step and not from the last.
#pragma once

#include <optional>

#include "checkpoint/checkpoint_folder.h"
#include "device/device.h"
#include "train/task.h"

namespace bert {

// Each step that beats the earlier ones is saved, so the checkpoints are all that a resume needs to know.
// All ranks make every call.
class BestStep {
 public:
  // `state` is where the phase goes on from. It gets the ranking, and later each best step.
  BestStep(const World& world, const Config& config, const Device& device, Task& task, TrainerState& state);

  // Makes the step in `state` its best_step, if its evaluation beats all the earlier ones.
  void consider(TrainerState& state);
  // After the last step's evaluation, with no save under way. The weights are the last step's again afterwards.
  // Returns false if the ranks voted to stop.
  bool write_results(Evaluator& evaluator, const TrainerState& last) const;

 private:
  void share_weights(const ParameterStore& parameters) const;

  const World& world_;
  const Config& config_;
  const Device& device_;
  Task& task_;
  std::optional<TrainerState> best_;
};

}  // namespace bert
