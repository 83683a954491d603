// Where checkpoints lie, and the trainer's state inside one. docs/formats.md describes the format.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/recipe.h"
#include "config/run_folder.h"
#include "data/mixture.h"
#include "optim/loss_scale.h"
#include "train/metrics.h"

namespace bert {

inline constexpr const char* kWeightsFile = "model.safetensors";
// A checkpoint that holds a file of this name is never pruned.
inline constexpr const char* kKeepFile = "KEEP";

struct TrainerState {
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kFileName = "trainer_state.json";

  static TrainerState from_json(const std::string& text, const Path& source);
  static TrainerState read(const Path& checkpoint);
  std::string to_json() const;
  // The best checkpoint has the lowest. It has none unless its step was evaluated.
  std::optional<double> rank() const;

  int phase = 1;
  int64_t step = 0;
  int64_t phase_steps = 0;
  int64_t samples = 0;                   // served in this phase
  SourcePlaces places;                   // in its data, by source
  std::optional<int64_t> tokens = 0;     // the samples' real ones. Absent if the phase began before they were counted
  std::optional<double> learning_rate;   // of this step. Early checkpoints lack it
  int64_t micro_batch_size = 0;          // in full rows
  int64_t micro_batch_tokens = 0;        // 0 if only sequences bound it
  std::optional<double> ranking_loss;    // if this step was evaluated. The file calls it eval_mlm_loss
  std::map<std::string, double> scores;  // all the values of that evaluation
  Ranking ranking;                       // which of them ranks it, in place of the loss
  int64_t best_step = 0;                 // by that score, so far
  std::string held_out;                  // the fingerprint of what they were measured on. Empty if it is unknown
  bool evaluation_pending = false;       // a pause cut it short
  LossScale loss_scale;
  Recipe recipe;
  std::map<std::string, std::string> checksums;  // of the other files, by name
};

// Why the checkpoint cannot be trusted: a file is missing, or its bytes were read and are wrong. One that cannot be
// read, or is from a later format version, throws instead.
std::optional<std::string> find_damage(const Path& checkpoint);

// A free, hidden name beside `folder`, which no reader mistakes for a checkpoint.
Path clear_aside_path(const Path& folder);
// Removes a folder of such a name, as far as it can: NFS keeps files that a reader has open.
void discard(const Path& aside);
// Calls write(aside) and then publish(aside), which moves the files to `path`. A failure leaves nothing behind.
void write_folder(const Path& path, const std::function<void(const Path&)>& write,
                  const std::function<void(const Path&)>& publish);
// Discards what earlier jobs left under such names.
void remove_unfinished_checkpoints(const Path& output_dir, int phase);

}  // namespace bert
