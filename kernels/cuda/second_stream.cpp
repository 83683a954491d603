// Orders the second stream's products against the main stream, with an event for each product.
#include "kernels/cuda/second_stream.h"

#include <algorithm>

namespace bert::cuda {
namespace {

bool overlap(const Matrix& matrix, const Tensor& tensor) {
  const auto first = reinterpret_cast<uintptr_t>(matrix.data);
  const auto other = reinterpret_cast<uintptr_t>(tensor.data);
  return first < other + tensor.bytes() && other < first + matrix.leading * matrix.columns * size_of(matrix.dtype);
}

}  // namespace

SecondStream::SecondStream(cudaStream_t main) : main_(main) {
  for (Event& event : events_) event = make_event();
}

void SecondStream::run(const Product& product, const std::function<void(cudaStream_t)>& launch) {
  if (pending_.size() == kMostPending) wait_for_oldest(1);  // its event is needed again
  order_after(stream_.get(), main_, forked_);
  launch(stream_.get());
  const Event& done = events_[launched_++ % kMostPending];
  record(done, stream_.get());
  pending_.push_back({{product.a, product.b, product.d}, done.get()});
}

void SecondStream::wait_before_writing(const Tensor& tensor) {
  const auto newest_user = std::find_if(pending_.rbegin(), pending_.rend(), [&](const Pending& pending) {
    return std::any_of(pending.operands.begin(), pending.operands.end(),
                       [&](const Matrix& matrix) { return overlap(matrix, tensor); });
  });
  wait_for_oldest(pending_.rend() - newest_user);
}

void SecondStream::precede(cudaStream_t waiter) const {
  if (!pending_.empty()) make_wait(waiter, pending_.back().done);
}

void SecondStream::wait_for_oldest(size_t count) {
  if (count == 0) return;
  make_wait(main_, pending_[count - 1].done);
  pending_.erase(pending_.begin(), pending_.begin() + static_cast<ptrdiff_t>(count));
}

}  // namespace bert::cuda
