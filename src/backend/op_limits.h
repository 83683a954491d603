// Whether a device can run an op of a given size. Planning asks this before any memory is taken, so that a dry run
// refuses whatever a run would.
#pragma once

#include "backend/attention_shape.h"
#include "backend/backend.h"

namespace bert {

// Rejects an op that the device would refuse, or get wrong, because of its size or shape. The message names the config
// key, its value, the limit and the remedy. Only shapes are read, so the tensors may come from a dry arena, and the
// traits may describe a GPU that is not there.
void validate(const Op& op, const DeviceTraits& traits);

// The part of that check which can be made before there is an op.
void require_cudnn_can_serve(const AttentionShape& shape, const DeviceTraits& traits);

}  // namespace bert
