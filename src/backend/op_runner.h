// Runs a list of ops on a back end: in order for the forward pass, and in reverse for the backward pass.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "backend/backend.h"

namespace bert {

// Called after each op with its main result, and with words such as "layer 3, op 2 of 7 (attention), in the forward
// pass".
using OpObserver = std::function<void(Backend& backend, const Tensor& result, const std::string& place)>;

// An observer that ends the run at the first NaN or infinity.
void require_finite_result(Backend& backend, const Tensor& result, const std::string& place);

class OpRunner {
 public:
  OpRunner(Backend& backend, OpObserver observer) : backend_(backend), observer_(std::move(observer)) {}

  void forward(std::span<const Op> ops, const std::string& stage) const;
  void backward(std::span<const Op> ops, const std::string& stage) const;

 private:
  enum class Direction { forward, backward };
  void report(std::span<const Op> ops, size_t index, Direction direction, const std::string& stage) const;

  Backend& backend_;
  OpObserver observer_;
};

}  // namespace bert
