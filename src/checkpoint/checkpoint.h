// Writing a replica to a checkpoint and reading it back. Only rank 0 does either.
#pragma once

#include "checkpoint/checkpoint_folder.h"
#include "checkpoint/starting_weights.h"
#include "train/replica.h"

namespace bert {

// Text by file name, such as tuning.json. These files get no checksum, since a resume can do without them.
using CheckpointNotes = std::map<std::string, std::string>;

// A replica's flat buffers, or a copy of them.
struct CheckpointTensors {
  static CheckpointTensors of(const Replica& replica);
  int64_t bytes() const { return weights.bytes() + first_moment.bytes() + second_moment.bytes(); }

  const ParameterStore* parameters;  // for the model and its tensors' names
  Backend* device;                   // null if they are in host memory
  Tensor weights, first_moment, second_moment;
};

// Written aside, synced and renamed, so that a checkpoint is whole or absent. Then moves the names latest
// and best, and prunes to `keep`. Returns its path.
Path save_checkpoint(const Config& config, const CheckpointTensors& values, const TrainerState& state,
                     const CheckpointNotes& notes, int64_t keep);

// Writes the model and tokenizer alone into a hidden folder beside `folder`, and calls `publish` to move that.
void export_model(const Path& folder, const Config& config, const ParameterStore& parameters,
                  const std::function<void(const Path& aside)>& publish);

// From a checkpoint or any Hugging Face folder. Logs what had to be initialised or left out.
void load_weights(const StartingWeights& start, const Config& config, const Replica& replica);

bool has_moments(const Path& folder);
// Those of new tokens, and of tensors that were frozen then, are left as they are.
void load_moments(const StartingWeights& start, const Replica& replica);

}  // namespace bert
