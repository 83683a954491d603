// The tables of a run's config keys. The model's are in its family's file, and a fine-tuning task's are beside the
// task.
#pragma once

#include "config/config.h"
#include "core/key_table.h"

namespace bert {

// Those at the top level, with the sections optimizer, checkpoint, eval and log.
const KeyTable<Config>& run_keys();
// The part of them that chooses the device.
const KeyTable<DeviceRequest>& device_keys();
const KeyTable<PhaseConfig>& phase_keys();

}  // namespace bert
