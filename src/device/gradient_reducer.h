// Hides the time that gradients take to cross the network behind the backward pass.
#pragma once

#include <algorithm>
#include <cstdint>

#include "device/communicator.h"

namespace bert {

// Sums the flat gradient over the ranks in buckets, from its end to its start, while backward still runs. Buckets are
// fixed, so a rank that had no work makes the same calls as the others.
class GradientReducer {
 public:
  static constexpr int64_t kBucketElements = 6 << 20;

  GradientReducer(Communicator& communicator, const Tensor& gradient, int64_t bucket_elements = kBucketElements)
      : communicator_(communicator), gradient_(gradient), bucket_elements_(bucket_elements), unsent_(gradient.size()) {}

  // The gradient is complete from `offset` to its end.
  void complete_from(int64_t offset) {
    while (unsent_ > 0) {
      const int64_t first = std::max<int64_t>(0, unsent_ - bucket_elements_);
      if (first < offset) return;
      communicator_.start_sum(gradient_.view(first, unsent_ - first, 1));
      unsent_ = first;
    }
  }

  // Sends what is left, and is then ready for the next step.
  void finish() {
    complete_from(0);
    communicator_.finish_sums();
    unsent_ = gradient_.size();
  }

 private:
  Communicator& communicator_;
  Tensor gradient_;
  int64_t bucket_elements_;
  int64_t unsent_;  // elements at the start of the gradient
};

}  // namespace bert
