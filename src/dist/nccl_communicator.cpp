#include "dist/nccl_communicator.h"

#include <nccl.h>

#include <cstring>

#include "core/progress.h"
#include "dist/world.h"

namespace bert {
namespace {

// Collectives run on a stream of their own, so that they overlap the backward pass. Starting one is still a wait for
// the other ranks whenever NCCL uses an algorithm for the first time, since it connects them only then.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const World& world, CudaBackend& backend) : backend_(backend) {
    ncclUniqueId id{};
    const std::string bytes = world.from_root([&] {
      check(ncclGetUniqueId(&id), "start");
      return std::string(id.internal, sizeof(id.internal));
    });
    std::memcpy(id.internal, bytes.data(), sizeof(id.internal));
    const progress::Waiting waiting;
    // Not inside World::together: if this fails on one rank, the others never come out of it.
    check(ncclCommInitRank(&communicator_, world.size(), id, world.rank()), "connect the GPUs");
    backend.set_health_check([this] {
      ncclResult_t state = ncclSuccess;
      check(ncclCommGetAsyncError(communicator_, &state), "report its state");
      check(state, "finish a collective");
    });
  }

  ~NcclCommunicator() override {
    backend_.set_health_check({});
    // Even aborting waits for the other ranks, which may not know of the fault. The process is about to end anyway.
    if (std::uncaught_exceptions() == 0) ncclCommDestroy(communicator_);
  }

  void start_sum(const Tensor& tensor) override {
    cuda::order_after(stream_.get(), backend_.stream(), ready_);
    const progress::Waiting waiting;
    check(ncclAllReduce(tensor.data, tensor.data, tensor.size(), tensor.dtype == DType::u64 ? ncclUint64 : ncclFloat,
                        ncclSum, communicator_, stream_.get()),
          "start a sum");
  }

  void finish_sums() override {
    cuda::check(cudaEventRecord(wait_start_.get(), backend_.stream()), "record an event");
    cuda::order_after(backend_.stream(), stream_.get(), done_);
    cuda::check(cudaEventRecord(wait_end_.get(), backend_.stream()), "record an event");
  }

  double take_wait_seconds() override {
    backend_.synchronize();
    float milliseconds = 0;
    cuda::check(cudaEventElapsedTime(&milliseconds, wait_start_.get(), wait_end_.get()), "time a wait");
    return milliseconds / 1000.0;
  }

  void broadcast(const Tensor& tensor) override {
    cuda::order_after(stream_.get(), backend_.stream(), ready_);
    const progress::Waiting waiting;
    check(ncclBroadcast(tensor.data, tensor.data, tensor.size(), ncclFloat, 0, communicator_, stream_.get()),
          "start a broadcast");
    cuda::order_after(backend_.stream(), stream_.get(), done_);
    backend_.synchronize();  // so that a broken network shows here, under the time limit, and not in a later MPI call
  }

 private:
  void check(ncclResult_t status, const char* action) const {
    if (status == ncclSuccess) return;
    const bool is_network = status == ncclRemoteError || status == ncclSystemError;
    throw Error(
        is_network ? ExitStatus::lost_rank : ExitStatus::failure,
        fmt::format("NCCL could not {}: {} {}. Run the same command to resume, with NCCL_DEBUG=INFO to see more",
                    action, ncclGetErrorString(status), ncclGetLastError(communicator_)));
  }

  CudaBackend& backend_;
  cuda::Stream stream_ = cuda::make_stream(cuda::Priority::high);
  cuda::Event ready_ = cuda::make_event();
  cuda::Event done_ = cuda::make_event();
  cuda::Event wait_start_ = cuda::make_event(cuda::Timing::on);
  cuda::Event wait_end_ = cuda::make_event(cuda::Timing::on);
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::string nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::unique_ptr<Communicator> make_nccl_communicator(const World& world, CudaBackend& backend) {
  return std::make_unique<NcclCommunicator>(world, backend);
}

}  // namespace bert
