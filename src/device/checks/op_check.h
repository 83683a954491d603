// The self-check on a small model, which shows that each of a GPU's kernels computes what the CPU's does.
#pragma once

#include "backend/backend.h"
#include "model/model_spec.h"

namespace bert {

// Trains a small model with the same ops as `like` for one step, on `backend` and on the CPU, and compares every op's
// result, every gradient and the update. Throws at the first that differs. Returns how many were compared.
int check_ops_against_cpu(Backend& backend, const ModelSpec& like, bool attention_dropout);

}  // namespace bert
