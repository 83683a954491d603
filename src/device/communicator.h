// How tensors travel between the ranks' devices: through MPI on the CPU, and through NCCL on GPUs.
#pragma once

#include <memory>

#include "core/tensor.h"

namespace bert {

class World;

// Collectives on fp32 tensors, and sums of u64 ones, in a back end's memory. All ranks make the same calls in the same
// order.
class Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  // Starts summing in place, once the back end's work so far is done. Leave the tensor alone until finish_sums().
  virtual void start_sum(const Tensor& tensor) = 0;
  // The back end's later work sees the sums.
  virtual void finish_sums() = 0;
  // How long the back end stood still for the sums that have finished since this was last called. It may wait for it.
  virtual double take_wait_seconds() = 0;
  // From rank 0.
  virtual void broadcast(const Tensor& tensor) = 0;
};

// For tensors in host memory; or for a lone rank's on any device, since it then does nothing. fp32 sums cross the
// network as `wire`, which is f32 or bf16.
std::unique_ptr<Communicator> make_mpi_communicator(const World& world, DType wire);

}  // namespace bert
