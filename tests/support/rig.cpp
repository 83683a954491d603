#include "tests/support/rig.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.h"
#include "tests/reference/reference_backend.h"

namespace bert::testing {
namespace {

// Rows are judged by their own size, so that a fault in a quiet row shows; the floor allows for cancellation.
void expect_rows_close(const std::string& name, const Rig::Result& got, const Values& wanted, double tolerance) {
  ASSERT_EQ(got.values.size(), wanted.size()) << name;
  double squares = 0;
  for (const double value : wanted) squares += value * value;
  for (size_t first = 0; first < wanted.size(); first += got.cols) {
    double size = std::sqrt(squares / static_cast<double>(wanted.size()));
    for (int64_t col = 0; col < got.cols; ++col) size = std::max(size, std::abs(wanted[first + col]));
    for (int64_t col = 0; col < got.cols; ++col) {
      ASSERT_NEAR(got.values[first + col], wanted[first + col], tolerance * size)
          << name << " at row " << first / got.cols << ", column " << col;
    }
  }
}

}  // namespace

Values Rig::draw(int64_t count, double deviation, double mean) {
  std::normal_distribution<double> normal(mean, deviation);
  Values values(count);
  for (double& value : values) {
    int exponent = 0;
    const double fraction = std::frexp(std::round(normal(random_) * 0x1p20) * 0x1p-20, &exponent);
    value = std::ldexp(std::round(fraction * 256) / 256, exponent);
  }
  return values;
}

Tensor Rig::allocate(DType dtype, int64_t rows, int64_t cols) {
  if (dtype == DType::f32 && backend.traits().dtype == DType::f64) dtype = DType::f64;
  memory_.push_back(backend.allocate(std::max<int64_t>(1, rows * cols * size_of(dtype))));
  return {memory_.back().get(), dtype, rows, cols};
}

Tensor Rig::filled(DType dtype, int64_t rows, int64_t cols, const Values& values) {
  const Tensor tensor = allocate(dtype, rows, cols);
  upload(backend, tensor, values);
  return tensor;
}

Tensor Rig::blank(DType dtype, int64_t rows, int64_t cols) {
  return filled(dtype, rows, cols, Values(rows * cols, NAN));
}

Variable Rig::input(int64_t rows, int64_t cols, double deviation) {
  return {filled(backend.traits().dtype, rows, cols, draw(rows * cols, deviation)), blank(rows, cols)};
}

Variable Rig::output(int64_t rows, int64_t cols) {
  return {blank(rows, cols), filled(backend.traits().dtype, rows, cols, draw(rows * cols))};
}

Parameter Rig::parameter(int64_t rows, int64_t cols, double deviation, double mean) {
  const Values values = draw(rows * cols, deviation, mean);
  const Tensor master = filled(DType::f32, rows, cols, values);
  const DType dtype = backend.traits().dtype;
  const bool packs = backend.traits().packs_weights;
  return {master, dtype == master.dtype || packs ? master : filled(dtype, rows, cols, values),
          filled(DType::f32, rows, cols, draw(rows * cols, 0.1)),
          packs && cols > 1 ? blank(dtype, 2, Parameter::packed_size(rows, cols)) : Tensor()};
}

LayerNorm Rig::norm(const Tensor& normalized) {
  return {parameter(1, normalized.cols, 0.2, 1), parameter(1, normalized.cols, 0.2), 1e-5F, normalized,
          blank(DType::f32, normalized.rows, 1)};
}

Tensor Rig::integers(const std::vector<int32_t>& values) {
  const Tensor tensor = allocate(DType::i32, std::ssize(values), 1);
  backend.upload(tensor, values.data());
  return tensor;
}

Tensor Rig::keys(int64_t count) {
  std::vector<uint64_t> values(count);
  std::ranges::generate(values, std::ref(random_));
  const Tensor tensor = allocate(DType::u64, count, 1);
  backend.upload(tensor, values.data());
  return tensor;
}

void Rig::plan_scratch(const ScratchShape& shape) {
  backend.use_scratch(allocate(DType::u8, backend.scratch_bytes(shape), 1));
}

void Rig::record(const std::string& name, const Tensor& tensor) {
  results_[name] = {tensor.cols, download(backend, tensor)};
}

std::vector<int32_t> offsets_of(const std::vector<int32_t>& lengths) {
  std::vector<int32_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return offsets;
}

void expect_like_reference(const TestDevice& device, const std::function<void(Rig&)>& body) {
  const std::unique_ptr<Backend> backend = device.open();
  ReferenceBackend reference_backend;
  Rig tested(*backend);
  Rig reference(reference_backend);
  body(tested);
  body(reference);
  ASSERT_FALSE(reference.results().empty());
  for (const auto& [name, wanted] : reference.results()) {
    expect_rows_close(name, tested.results().at(name), wanted.values, device.tolerance);
  }
}

}  // namespace bert::testing
