// How memory is planned. An object takes its tensors from an arena in its constructor, so running that constructor on a
// dry arena, which only counts, gives the object's size.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>

#include "backend/backend.h"
#include "core/errors.h"

namespace bert {

// One allocation, handed out piece by piece. To learn its size, run the same code on a dry arena first.
class Arena {
 public:
  static constexpr int64_t kAlignment = 256;

  // A dry arena only counts; its tensors must not be used.
  Arena() = default;
  Arena(Backend& backend, int64_t bytes)
      : memory_(backend.allocate(bytes)), base_(reinterpret_cast<uintptr_t>(memory_.get())), capacity_(bytes) {}

  Tensor take(DType dtype, int64_t rows, int64_t cols) {
    const Tensor tensor{reinterpret_cast<void*>(base_ + used_), dtype, rows, cols};
    used_ += round_up(tensor.bytes(), kAlignment);
    if (used_ > capacity_) fail("an arena of {} bytes was asked for {}", capacity_, used_);
    return tensor;
  }

  Variable take_variable(DType dtype, int64_t rows, int64_t cols) {
    return {take(dtype, rows, cols), take(dtype, rows, cols)};
  }

  int64_t used() const { return used_; }

 private:
  std::shared_ptr<void> memory_;
  uintptr_t base_ = kAlignment;  // not 0, which would mean an absent tensor
  int64_t capacity_ = std::numeric_limits<int64_t>::max();
  int64_t used_ = 0;
};

// A T together with the memory that it takes from the arena given as its constructor's first argument.
template <class T>
class Planned {
 public:
  template <class... Args>
  static int64_t bytes(Args&... args) {
    Arena dry;
    const T discarded(dry, args...);
    return dry.used();
  }

  template <class... Args>
  explicit Planned(Backend& backend, Args&... args)
      : arena_(backend, bytes(backend, args...)), object_(arena_, backend, args...) {}

  T& operator*() { return object_; }
  T* operator->() { return &object_; }

 private:
  Arena arena_;
  T object_;
};

}  // namespace bert
