#include "device/nccl_communicator.h"

#include <nccl.h>

#include <algorithm>

#include "cluster/world.h"
#include "core/progress.h"
#include "device/gradient_reducer.h"

namespace bert {
namespace {

// Collectives run on a stream of their own, so that they overlap the backward pass. Starting one is still a wait for
// the other ranks whenever NCCL uses an algorithm for the first time, since it connects them only then.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const World& world, CudaBackend& backend, DType wire) : backend_(backend) {
    world.together([&] {
      if (wire == DType::bf16) narrowed_ = cuda::allocate(kNarrowedElements * size_of(wire));
    });
    const ncclUniqueId id = world.from_root([&] {
      ncclUniqueId made{};
      check(ncclGetUniqueId(&made), "start");
      return made;
    });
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
    backend_.precede(stream_.get());
    const progress::Waiting waiting;
    if (tensor.dtype == DType::u64) return all_reduce(tensor, ncclUint64);
    if (!narrowed_) return all_reduce(tensor, ncclFloat);
    // One buffer serves every piece, since this stream takes them in turn.
    const cuda::Context context{.stream = stream_.get()};
    for (int64_t first = 0; first < tensor.size(); first += kNarrowedElements) {
      const Tensor piece = tensor.view(first, std::min(kNarrowedElements, tensor.size() - first), 1);
      const Tensor narrowed{narrowed_.get(), DType::bf16, piece.rows, 1};
      cuda::round_to_16_bits(piece, narrowed, context);
      all_reduce(narrowed, ncclBfloat16);
      cuda::widen_bf16(narrowed, piece, context);
    }
  }

  void finish_sums() override {
    waits_->start();
    cuda::order_after(backend_.stream(), stream_.get(), done_);
    waits_->stop();
  }

  double take_wait_seconds() override { return waits_->take_seconds(); }

  void broadcast(const Tensor& tensor) override {
    backend_.precede(stream_.get());
    const progress::Waiting waiting;
    check(ncclBroadcast(tensor.data, tensor.data, tensor.size(), ncclFloat, 0, communicator_, stream_.get()),
          "start a broadcast");
    cuda::order_after(backend_.stream(), stream_.get(), done_);
    backend_.synchronize();  // so that a broken network shows here, under the time limit, and not in a later MPI call
  }

 private:
  static constexpr int64_t kNarrowedElements = GradientReducer::kBucketElements;

  void all_reduce(const Tensor& tensor, ncclDataType_t type) const {
    check(ncclAllReduce(tensor.data, tensor.data, tensor.size(), type, ncclSum, communicator_, stream_.get()),
          "start a sum");
  }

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
  cuda::Event done_ = cuda::make_event();
  std::unique_ptr<DeviceTimer> waits_ = backend_.make_timer();
  cuda::DeviceMemory narrowed_;  // only if sums cross as bf16
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::string nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::unique_ptr<Communicator> make_nccl_communicator(const World& world, CudaBackend& backend, DType wire) {
  return std::make_unique<NcclCommunicator>(world, backend, wire);
}

}  // namespace bert
