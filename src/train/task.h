// The interface between the training loop and whatever is being learned.
#pragma once

#include <optional>
#include <string>

#include "data/sample_stream.h"
#include "train/evaluator.h"

namespace bert {

// What a phase learns from and is judged by. With the model's head, it is all that tells pretraining from fine-tuning.
class Task {
 public:
  struct Summary {
    int64_t samples = 0;       // the positions of one epoch, gaps included
    std::string description;   // such as "14135 sequences in 2 shards"
    std::string fingerprint;   // a resume with another needs --accept-changes
    BatchLimits limits;        // but for the micro-batch size
    std::string ranking_loss;  // the score by which the best checkpoint is kept, the lowest winning; or empty
  };

  virtual ~Task() = default;

  virtual const Summary& summary() const = 0;
  virtual const SampleSource& training_data() const = 0;

  // Refuses a launch whose results would replace files of the user's. Rank 0 calls it before anything is written.
  virtual void require_room_for_results() const {}
  // Rank 0 calls it next, with the lease held and before any other file of the folder changes.
  virtual void claim_results() const {}

  // All ranks call these two. The first comes before the phase's first step.
  virtual void prepare_evaluation(const World& /*world*/, const StepRules& /*rules*/) {}
  // No values if there is nothing to evaluate on, and nothing at all if the ranks voted to stop. `is_last` says that
  // the weights are the phase's last; its checkpoint is completed only after this.
  virtual std::optional<NamedValues> evaluate(Evaluator& evaluator, bool is_last) = 0;
};

}  // namespace bert
