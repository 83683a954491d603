#pragma once

#include <memory>
#include <string>

#include "backend/cuda_backend.h"
#include "dist/communicator.h"

namespace bert {

std::string nccl_version();

// MPI carries rank 0's unique id to the others. The back end must outlive the communicator.
std::unique_ptr<Communicator> make_nccl_communicator(const World& world, CudaBackend& backend);

}  // namespace bert
