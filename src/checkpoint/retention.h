// Which of a run's checkpoints stay. Only those that the user has given up are removed.
#pragma once

#include <cstdint>

#include "config/config.h"

namespace bert {

// Gives the number of checkpoints to keep in each phase, and records it in output_dir for the next launch. Only the
// command line can lower it, since a lower value from the config may just be an override that was forgotten.
int64_t settle_checkpoint_limit(const Config& config);

// Removes all but the `keep` newest up to `step`, the best, and the multiples of keep_every_steps. A folder that holds
// anything of the user's stays whole.
void prune_checkpoints(const Config& config, int phase, int64_t step, int64_t keep);

}  // namespace bert
