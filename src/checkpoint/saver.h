// Decides how a checkpoint is written: from a copy in the background if there is memory for one, and else at once.
#pragma once

#include <future>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "cluster/world.h"

namespace bert {

// Saves checkpoints from rank 0, one at a time. All ranks make every call.
class Saver {
 public:
  // Rank 0 calls `notes` as each save begins. `spare_bytes` is the host memory that it may use for a copy of the
  // replica.
  Saver(const World& world, const Config& config, const Replica& replica, std::function<CheckpointNotes()> notes,
        int64_t spare_bytes);

  void save_now(const TrainerState& state);
  // Training may go on as soon as this returns. Without room for a copy it is save_now().
  void save_in_background(const TrainerState& state);
  // Throws if a save in the background has failed.
  void poll();
  void wait();

  // On rank 0: of the last save, or a guess before the first.
  double write_seconds() const { return write_seconds_; }

 private:
  void prepare(const TrainerState& state);
  double write(const CheckpointTensors& values, const TrainerState& state, const CheckpointNotes& notes) const;

  const World& world_;
  const Config& config_;
  Backend& backend_;
  CheckpointTensors live_;
  std::function<CheckpointNotes()> notes_;
  int64_t spare_bytes_;
  int64_t keep_ = 0;  // on rank 0
  double write_seconds_;
  std::shared_ptr<void> copy_;
  std::future<double> writing_;  // last, so that it is waited for before the copy goes
};

}  // namespace bert
