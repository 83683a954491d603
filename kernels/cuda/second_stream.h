// A second stream for the weights' gradients. Nothing in the backward pass reads those, so they can overlap the rest of
// it.
#pragma once

#include <array>
#include <deque>
#include <functional>

#include "kernels/cuda/product.h"
#include "kernels/cuda/runtime.h"

namespace bert::cuda {

// Runs products beside the main stream. It remembers the memory that each one uses, so that the main stream waits for
// a product only when it is about to write there.
class SecondStream {
 public:
  explicit SecondStream(cudaStream_t main);

  // `launch` queues the product on the stream that it is given, which has waited for the main one's work so far.
  void run(const Product& product, const std::function<void(cudaStream_t)>& launch);
  // These two hold up the main stream, and never the host.
  void wait_before_writing(const Tensor& tensor);
  void join() { wait_for_oldest(pending_.size()); }
  // What `waiter` is given from now on runs after the products so far.
  void precede(cudaStream_t waiter) const;

 private:
  static constexpr size_t kMostPending = 8;

  struct Pending {
    std::array<Matrix, 3> operands;
    cudaEvent_t done;
  };

  void wait_for_oldest(size_t count);

  cudaStream_t main_;
  Stream stream_ = make_stream();
  Event forked_ = make_event();
  std::array<Event, kMostPending> events_;
  size_t launched_ = 0;
  std::deque<Pending> pending_;  // oldest first
};

}  // namespace bert::cuda
