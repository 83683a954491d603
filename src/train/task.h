// The interface between the training loop and whatever is being learned.
#pragma once

#include <optional>
#include <string>

#include "data/mixture.h"
#include "train/evaluator.h"

namespace bert {

// What a phase learns from and is judged by. With the model's head, it is all that tells pretraining from fine-tuning.
class Task {
 public:
  struct Summary {
    int64_t samples = 0;       // the positions of one epoch, gaps included. In a mixture, of all its sources
    std::string description;   // such as "14135 sequences in 2 shards"
    std::string fingerprint;   // a resume with another needs --accept-changes
    BatchLimits limits;        // but for the micro-batch size
    std::string ranking_loss;  // the score by which the best checkpoint is kept, the lowest winning; or empty
    Ranking ranking;           // a score that does so in place of that, and also chooses the results
    std::string held_out;      // a fingerprint of what they are measured on
  };

  virtual ~Task() = default;

  virtual const Summary& summary() const = 0;
  virtual Mixture training_data() const = 0;

  // Refuses a launch whose results would replace files of the user's. Rank 0 calls it before anything is written.
  virtual void require_room_for_results() const {}
  // Rank 0 calls it next, with the lease held and before any other file of the folder changes.
  virtual void claim_results() const {}

  // All ranks call these three. The first comes before the phase's first step.
  virtual void prepare_evaluation(const World& /*world*/, const StepRules& /*rules*/) {}
  // No values if there is nothing to evaluate on, and nothing at all if the ranks voted to stop. A named set's value is
  // called SET/NAME.
  virtual std::optional<NamedValues> evaluate(Evaluator& evaluator) = 0;
  // Takes the weights and their evaluation, which is the latest, for the phase's results. The last checkpoint is
  // completed only after this. The weights are those after `step`, and so many `epochs`.
  virtual void write_results(Evaluator& /*evaluator*/, int64_t /*step*/, double /*epochs*/) const {}

 protected:
  // For a task whose summary is that of this one source.
  Mixture unmixed(const SampleSource& source) const { return {{{&source, summary().samples, summary().fingerprint}}}; }
};

}  // namespace bert
