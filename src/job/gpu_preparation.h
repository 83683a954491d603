// What happens on a GPU between planning and training: tuning, and the self-checks. On the CPU it does nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device/tuning/choice_store.h"
#include "train/phase_plan.h"

namespace bert {

// All ranks make every call.
class GpuPreparation {
 public:
  // `checkpoint` is the run's latest, whose choices are to stand.
  GpuPreparation(const World& world, const Device& device, const Config& config, const std::optional<Path>& checkpoint);

  // Whether a phase that is resumed keeps its micro-batch size. If not, that is tuned again.
  bool keeps_resumed_size() const { return !store_ || store_->first_origin() == ChoiceStore::Origin::checkpoint; }
  // Sets the tactics of plans that have a micro-batch size, and may change that. It takes the GPU's memory meanwhile.
  void prepare(std::vector<PhasePlan>& plans, bool keeps_first_size);
  // The text of tuning.json, or none if nothing was tuned.
  std::string tuning_document() const { return store_ ? store_->record().to_json() : ""; }

 private:
  void check_layer(const PhasePlan& plan, const MicroBatchCounts& micro_batch) const;
  void tune(PhasePlan& plan, bool keeps_size);

  const World& world_;
  const Device& device_;
  const Config& config_;
  std::optional<ChoiceStore> store_;  // if the run is tuned
};

}  // namespace bert
