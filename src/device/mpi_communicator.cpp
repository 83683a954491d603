#include <mpi.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "cluster/world.h"
#include "core/float16.h"
#include "core/progress.h"
#include "core/stopwatch.h"
#include "device/communicator.h"

namespace bert {
namespace {

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
void add_bfloat16(void* terms, void* sums, int* count, MPI_Datatype* /*type*/) {
  auto* sum = static_cast<uint16_t*>(sums);
  std::transform(sum, sum + *count, static_cast<const uint16_t*>(terms), sum,
                 [](uint16_t a, uint16_t b) { return to_bfloat16(from_bfloat16(a) + from_bfloat16(b)); });
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(const World& world, DType wire) : alone_(world.size() == 1) {
    if (!alone_ && wire == DType::bf16) MPI_Op_create(add_bfloat16, /*commute=*/1, &bfloat16_sum_);
  }
  ~MpiCommunicator() override {
    if (bfloat16_sum_ != MPI_OP_NULL) MPI_Op_free(&bfloat16_sum_);
  }

  void start_sum(const Tensor& tensor) override {
    if (alone_) return;
    const Stopwatch watch;
    // MPI holds a temporary copy of every sum in flight, and many libraries advance them only inside MPI calls.
    while (in_flight_.size() >= kMaxInFlight) finish_oldest();
    Sum& sum = in_flight_.emplace_back(Sum{tensor});
    const int count = narrow<int>(tensor.size());
    if (tensor.dtype == DType::f32 && bfloat16_sum_ != MPI_OP_NULL) {
      sum.narrowed.resize(count);
#pragma omp parallel for schedule(static)
      for (int i = 0; i < count; ++i) sum.narrowed[i] = to_bfloat16(tensor.as<float>()[i]);
      MPI_Iallreduce(MPI_IN_PLACE, sum.narrowed.data(), count, MPI_UINT16_T, bfloat16_sum_, MPI_COMM_WORLD,
                     &sum.request);
    } else {
      MPI_Iallreduce(MPI_IN_PLACE, tensor.data, count, tensor.dtype == DType::u64 ? MPI_UINT64_T : MPI_FLOAT, MPI_SUM,
                     MPI_COMM_WORLD, &sum.request);
    }
    for (Sum& earlier : in_flight_) {
      int done = 0;
      MPI_Test(&earlier.request, &done, MPI_STATUS_IGNORE);
    }
    wait_seconds_ += watch.seconds();
  }

  void finish_sums() override {
    const Stopwatch watch;
    while (!in_flight_.empty()) finish_oldest();
    wait_seconds_ += watch.seconds();
  }

  double take_wait_seconds() override { return std::exchange(wait_seconds_, 0); }

  void broadcast(const Tensor& tensor) override {
    if (alone_) return;
    constexpr int64_t kPiece = 1 << 26;  // counts are ints
    const progress::Waiting waiting;
    for (int64_t first = 0; first < tensor.size(); first += kPiece) {
      const int count = narrow<int>(std::min(kPiece, tensor.size() - first));
      MPI_Bcast(tensor.as<float>() + first, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    }
  }

 private:
  static constexpr size_t kMaxInFlight = 4;

  struct Sum {
    Tensor tensor;
    std::vector<uint16_t> narrowed;  // what is summed, if it crosses as bf16
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void finish_oldest() {
    const progress::Waiting waiting;
    Sum& sum = in_flight_.front();
    MPI_Wait(&sum.request, MPI_STATUS_IGNORE);
#pragma omp parallel for schedule(static) if (!sum.narrowed.empty())
    for (size_t i = 0; i < sum.narrowed.size(); ++i) sum.tensor.as<float>()[i] = from_bfloat16(sum.narrowed[i]);
    in_flight_.pop_front();
  }

  bool alone_;
  double wait_seconds_ = 0;
  MPI_Op bfloat16_sum_ = MPI_OP_NULL;
  std::deque<Sum> in_flight_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator(const World& world, DType wire) {
  return std::make_unique<MpiCommunicator>(world, wire);
}

}  // namespace bert
