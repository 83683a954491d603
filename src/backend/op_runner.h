#pragma once

#include <span>
#include <string_view>

#include "backend/backend.h"

namespace bert {

// Runs lists of ops. With `check_finite` it reads back every result, and names the first op to give a NaN or infinity.
class OpRunner {
 public:
  OpRunner(Backend& backend, bool check_finite) : backend_(backend), check_finite_(check_finite) {}

  void forward(std::span<const Op> ops, std::string_view stage) const;
  // Last op first.
  void backward(std::span<const Op> ops, std::string_view stage) const;

 private:
  enum class Direction { forward, backward };
  void check(std::span<const Op> ops, size_t index, Direction direction, std::string_view stage) const;

  Backend& backend_;
  bool check_finite_;
};

}  // namespace bert
