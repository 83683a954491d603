// The self-check on a small model, which shows that each of a GPU's kernels computes what the CPU's does.
#pragma once

#include <cstdint>

#include "backend/backend.h"

namespace bert {

// Trains a small model for one step on `backend` and on the CPU, with dropout on, and compares every op's result, every
// gradient and the update. Throws at the first that differs. Returns how many were compared.
int check_ops_against_cpu(Backend& backend, int64_t head_size, Activation activation, bool attention_dropout);

}  // namespace bert
