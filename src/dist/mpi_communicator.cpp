#include <mpi.h>

#include <algorithm>
#include <deque>

#include "core/progress.h"
#include "core/stopwatch.h"
#include "dist/communicator.h"
#include "dist/world.h"

namespace bert {
namespace {

class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(const World& world) : alone_(world.size() == 1) {}

  void start_sum(const Tensor& tensor) override {
    if (alone_) return;
    const Stopwatch watch;
    // MPI holds a temporary copy of every sum in flight, and many libraries advance them only inside MPI calls.
    while (in_flight_.size() >= kMaxInFlight) finish_oldest();
    MPI_Iallreduce(MPI_IN_PLACE, tensor.data, narrow<int>(tensor.size()),
                   tensor.dtype == DType::u64 ? MPI_UINT64_T : MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                   &in_flight_.emplace_back());
    for (MPI_Request& request : in_flight_) {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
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

  void finish_oldest() {
    const progress::Waiting waiting;
    MPI_Wait(&in_flight_.front(), MPI_STATUS_IGNORE);
    in_flight_.pop_front();
  }

  bool alone_;
  double wait_seconds_ = 0;
  std::deque<MPI_Request> in_flight_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator(const World& world) {
  return std::make_unique<MpiCommunicator>(world);
}

}  // namespace bert
