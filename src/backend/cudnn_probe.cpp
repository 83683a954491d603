#include "backend/cudnn_probe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backend/arena.h"
#include "backend/host_copy.h"
#include "core/errors.h"

namespace bert {
namespace {

constexpr int64_t kFillerRows = 3;
constexpr int64_t kPoisonedRows = 128;  // past a tensor's end: a run may have anything there

// One Attention op and its memory.
class Batch {
 public:
  Batch(Arena& arena, Backend& backend, const AttentionShape& shape, const std::vector<int32_t>& lengths)
      : backend_(backend), offsets_(lengths.size() + 1) {
    std::partial_sum(lengths.begin(), lengths.end(), offsets_.begin() + 1);
    const int64_t sequences = std::ssize(lengths);
    const int64_t rows = offsets_.back() + kFillerRows;
    const int32_t longest = std::ranges::max(lengths);
    const auto variable = [&](int64_t cols) {
      return arena.take_variable(backend.traits().dtype, rows + kPoisonedRows, cols).first_rows(rows);
    };
    op = {.qkv = variable(3 * shape.hidden),
          .offsets = arena.take(DType::i32, sequences + 1, 1),
          .sequence_keys = arena.take(DType::u64, sequences, 1),
          .heads = narrow<int32_t>(shape.heads),
          .max_length = longest,
          .real_rows = offsets_.back(),
          .log_sum_exp = arena.take(DType::f32, shape.heads, rows),
          .output = variable(shape.hidden)};
    const ScratchShape largest{.rows = sequences * longest + kFillerRows,
                               .hidden = shape.hidden,
                               .widest_linear = 3 * shape.hidden,
                               .heads = shape.heads,
                               .length = longest};
    scratch_ =
        arena.take(DType::u8, std::max(backend.scratch_bytes(largest), CudnnAttention::scratch_bytes(largest)), 1);
  }

  // Each function gives the value at a row and column. The results are set to NaN.
  template <class Qkv, class Gradient>
  void fill(const Qkv& qkv, const Gradient& output_grad) const {
    const auto write = [&](const Tensor& tensor, const auto& value_at) {
      Values values((tensor.rows + kPoisonedRows) * tensor.cols, NAN);
      for (int64_t i = 0; i < tensor.size(); ++i) values[i] = value_at(i / tensor.cols, i % tensor.cols);
      upload(backend_, tensor.first_rows(tensor.rows + kPoisonedRows), values);
    };
    write(op.qkv.value, qkv);
    write(op.output.grad, [&](int64_t row, int64_t col) { return row < op.real_rows ? output_grad(row, col) : 0.0; });
    for (const Tensor& result : {op.output.value, op.qkv.grad}) write(result, [](int64_t, int64_t) { return NAN; });
    std::vector<uint64_t> keys(op.sequence_keys.rows);
    std::iota(keys.begin(), keys.end(), 1);
    backend_.upload(op.offsets, offsets_.data());
    backend_.upload(op.sequence_keys, keys.data());
    backend_.use_scratch(scratch_);
  }

  struct Results {
    Values output, qkv_grad;
  };

  template <class Implementation>
  Results run(Implementation& implementation) const {
    implementation.forward(op);
    implementation.backward(op);
    return {download(backend_, op.output.value), download(backend_, op.qkv.grad)};
  }

  Attention op;

 private:
  Backend& backend_;
  std::vector<int32_t> offsets_;
  Tensor scratch_;
};

// The worst error among one sequence's values of one tensor, relative to the largest of them. NaN stays NaN.
double worst_error(const Values& got, const Values& wanted, int64_t first, int64_t rows, int64_t cols, int64_t stride) {
  double error = 0;
  double largest = 0;
  for (int64_t i = 0; i < rows * cols; ++i) {
    const int64_t at = first + i / cols * stride + i % cols;
    const double difference = std::abs(got[at] - wanted[at]);
    if (std::isnan(difference)) return NAN;
    error = std::max(error, difference);
    largest = std::max(largest, std::abs(wanted[at]));
  }
  return error / largest;
}

// Both sides round their weights and their results to 16 bits: bf16 keeps 8 of them, and fp16 keeps 11.
double tolerance(const Backend& backend) {
  switch (backend.traits().precision) {
    case Precision::bf16:
      return 3e-2;
    case Precision::fp16:
      return 4e-3;
    case Precision::fp32:
    case Precision::tf32:
      break;
  }
  fail("cuDNN's attention was probed in {}", name_of(backend.traits().precision));
}

// Lengths on both sides of a tile's edge, in a batch that leaves most of its graph empty.
void compare_without_dropout(CudnnAttention& cudnn, Backend& backend, const AttentionShape& shape) {
  const std::vector<int32_t> lengths = {128, 3, 65, 130, 17};
  const auto noise = [](uint64_t stream) {
    return [stream](int64_t row, int64_t col) {
      return static_cast<double>(child_key(child_key(stream, row), col) % 255) / 64 - 2;
    };
  };
  Planned<Batch> batch(backend, shape, lengths);
  batch->fill(noise(1), noise(2));
  const Batch::Results ours = batch->run(backend);
  batch->fill(noise(1), noise(2));
  const Batch::Results theirs = batch->run(cudnn);

  const int64_t hidden = shape.hidden;
  int64_t row = 0;
  for (const int32_t length : lengths) {
    const auto require_near = [&](const char* what, double error) {
      if (error <= tolerance(backend)) return;
      reject(
          "{} disagrees with our attention on {}, for a sequence of {} tokens: the relative error is {:.2g}, and {} is "
          "allowed. Pass attention=fused, or try another cuDNN",
          cudnn.name(), what, length, error, tolerance(backend));
    };
    require_near("the output", worst_error(theirs.output, ours.output, row * hidden, length, hidden, hidden));
    for (const int part : {0, 1, 2}) {
      require_near(std::array{"the queries' gradient", "the keys' gradient", "the values' gradient"}[part],
                   worst_error(theirs.qkv_grad, ours.qkv_grad, (3 * row + part) * hidden, length, hidden, 3 * hidden));
    }
    row += length;
  }
}

// The masks cannot be compared with ours, but they can be read. With no scores, and with an identity matrix for a
// head's values and for its output's gradient, the output is the weights after dropout and the values' gradient is
// their transpose.
void check_dropout(CudnnAttention& cudnn, Backend& backend, const AttentionShape& shape) {
  const int64_t hidden = shape.hidden;
  const int64_t size = hidden / shape.heads;
  const std::vector<int32_t> lengths(8, narrow<int32_t>(size));
  const auto identity = [&](int64_t row, int64_t col) { return row % size == col % size ? 1.0 : 0.0; };
  Planned<Batch> batch(backend, shape, lengths);
  batch->op.dropout = Dropout::with_probability(shape.dropout, 0);
  batch->fill([&](int64_t row, int64_t col) { return col >= 2 * hidden ? identity(row, col) : 0.0; }, identity);
  const Batch::Results results = batch->run(cudnn);

  const auto refuse = [&](const std::string& fault) {
    reject("{}'s dropout is wrong: {}. Pass attention=fused, or try another cuDNN", cudnn.name(), fault);
  };
  const double kept = batch->op.dropout.scale / static_cast<double>(size);
  const auto is_near = [&](double got, double wanted) { return std::abs(got - wanted) <= tolerance(backend) * kept; };
  const int64_t count = batch->op.real_rows * hidden;
  double dropped = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double weight = results.output[i];
    if (weight != 0 && !is_near(weight, kept)) refuse(fmt::format("a kept weight is {:.3g}, not {:.3g}", weight, kept));
    const int64_t query = i / hidden % size;
    const int64_t key = i % size;
    const int64_t transposed = (3 * (i / hidden - query + key) + 2) * hidden + i % hidden - key + query;
    if (!is_near(results.qkv_grad[transposed], weight)) refuse("backward does not use forward's mask");
    dropped += weight == 0 ? 1 : 0;
  }
  // Six standard deviations, and room for a library that rounds the probability to 8 bits.
  const double share = dropped / static_cast<double>(count);
  const double allowed = 6 * std::sqrt(shape.dropout * (1 - shape.dropout) / static_cast<double>(count)) + 1.0 / 256;
  if (std::abs(share - shape.dropout) > allowed) {
    refuse(fmt::format("it drops {:.3g} of the weights, not {}", share, shape.dropout));
  }
  batch->op.dropout.site = 1;
  const bool can_tell = dropped >= 16 && static_cast<double>(count) - dropped >= 16;
  if (can_tell && batch->run(cudnn).output == results.output) refuse("another seed gives the same mask");
}

}  // namespace

void probe_cudnn(CudnnAttention& cudnn, Backend& backend, const AttentionShape& shape) {
  compare_without_dropout(cudnn, backend, shape);
  if (shape.dropout > 0) check_dropout(cudnn, backend, shape);
  backend.use_scratch({});
}

}  // namespace bert
