// What the tests of ops are written with: a maker of tensors, and a comparison with the fp64 reference.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "backend/host_copy.h"
#include "tests/support/devices.h"

namespace bert::testing {

// Makes tensors for a test body. Two rigs draw the same values, whatever their back ends' dtypes.
class Rig {
 public:
  struct Result {
    int64_t cols;
    Values values;
  };

  explicit Rig(Backend& backend, uint32_t seed = 1) : backend(backend), random_(seed) {}

  // Normal values with so few bits that every dtype holds them exactly.
  Values draw(int64_t count, double deviation = 1, double mean = 0);
  Tensor filled(DType dtype, int64_t rows, int64_t cols, const Values& values);
  // Full of NaN, so that a value left unwritten shows. fp32 becomes fp64 on the reference.
  Tensor blank(DType dtype, int64_t rows, int64_t cols);
  Tensor blank(int64_t rows, int64_t cols) { return blank(backend.traits().dtype, rows, cols); }

  Variable input(int64_t rows, int64_t cols, double deviation = 1);
  Variable output(int64_t rows, int64_t cols);
  // Its gradient starts non-zero, since ops must add to it.
  Parameter parameter(int64_t rows, int64_t cols, double deviation = 1, double mean = 0);
  LayerNorm norm(const Tensor& normalized);
  Tensor integers(const std::vector<int32_t>& values);
  Tensor keys(int64_t count);
  void plan_scratch(const ScratchShape& shape);

  void record(const std::string& name, const Tensor& tensor);
  const std::map<std::string, Result>& results() const { return results_; }

  Backend& backend;

 private:
  Tensor allocate(DType dtype, int64_t rows, int64_t cols);

  std::mt19937_64 random_;
  std::vector<std::shared_ptr<void>> memory_;
  std::map<std::string, Result> results_;
};

std::vector<int32_t> offsets_of(const std::vector<int32_t>& lengths);

// Runs `body` on the device and on the fp64 reference, and compares what it records, row by row.
void expect_like_reference(const TestDevice& device, const std::function<void(Rig&)>& body);

}  // namespace bert::testing
