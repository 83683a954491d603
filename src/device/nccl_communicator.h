// Sums and broadcasts of GPU tensors through NCCL, on a stream of their own so that they overlap the backward pass.
#pragma once

#include <memory>
#include <string>

#include "backend/cuda_backend.h"
#include "device/communicator.h"

namespace bert {

std::string nccl_version();

// MPI carries rank 0's unique id to the others. The back end must outlive the communicator. fp32 sums cross
// the network as `wire`, which is f32 or bf16.
std::unique_ptr<Communicator> make_nccl_communicator(const World& world, CudaBackend& backend, DType wire);

}  // namespace bert
