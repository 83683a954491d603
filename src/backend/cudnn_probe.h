// The check that cuDNN's attention must pass before a run may use it.
#pragma once

#include "backend/attention_shape.h"
#include "backend/backend.h"
#include "backend/cudnn_attention.h"

namespace bert {

// Runs a small batch through `cudnn` and through `backend`'s own attention, and refuses if they disagree. Both must
// use the same context. Afterwards the back end needs use_scratch() again.
void probe_cudnn(CudnnAttention& cudnn, Backend& backend, const AttentionShape& shape);

}  // namespace bert
