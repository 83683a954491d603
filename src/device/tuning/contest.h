// Several ways to compute one thing on one rank's GPU, of which tuning picks one.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "backend/backend.h"

namespace bert {

class Contest {
 public:
  static constexpr size_t kPlain = 0;

  // `tolerance` is the largest Difference::error from the plain way's results that a candidate may have.
  Contest(std::string op, std::string shape, double tolerance)
      : op_(std::move(op)), shape_(std::move(shape)), tolerance_(tolerance) {}
  virtual ~Contest() = default;

  // A choice is remembered under these two.
  const std::string& op() const { return op_; }
  const std::string& shape() const { return shape_; }
  double tolerance() const { return tolerance_; }

  // Takes memory and draws the inputs. Returns the candidates' names, the plain one first.
  virtual std::vector<std::string> set_up() = 0;
  // After set_up(): see Candidate::detail.
  virtual std::string detail_of(size_t /*candidate*/) const { return ""; }
  // The sizes that a winner will meet, and so must be checked at. It is timed at the first.
  virtual int count_sizes() const { return 1; }
  // Decides what run() does, and puts the results back to their first values. These two throw if it is refused.
  virtual void prepare(size_t candidate, int size) = 0;
  virtual void run() = 0;

  // The rest describe the candidate that was last prepared.
  virtual std::vector<Tensor> results() const = 0;
  // Its results times this should be the plain way's.
  virtual double result_scale() const { return 1; }
  // Its time counts this many times.
  virtual double runs_needed() const { return 1; }

 private:
  std::string op_;
  std::string shape_;
  double tolerance_;
};

// Five to eight roundings' worth: bf16 keeps 8 bits, and fp16 and tf32 keep 11. An fp32 result is a sum of thousands of
// terms, and their order moves it by more than its own rounding.
inline double tolerance_of(Precision precision, DType result) {
  if (precision == Precision::tf32 || result == DType::f16) return 4e-3;
  return result == DType::bf16 ? 2e-2 : 2e-4;
}

}  // namespace bert
