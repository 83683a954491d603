#include "cudnn/attention.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backend/cudnn_graph.h"
#include "machine/float16.h"
#include "machine/memory.h"
#include "machine/report.h"
#include "machine/settings.h"

namespace gpusim {
namespace {

using namespace bert::cudnn;
using Rows = std::vector<std::vector<float>>;  // a row for each position

constexpr const char* kWhat = "cudnnBackendExecute";

// One sequence and head.
class Head {
 public:
  Head(const CudnnCall& call, int64_t sequence, int64_t head) : call_(call), sequence_(sequence), head_(head) {}

  bool has(int64_t id) const { return call_.pointers.contains(id); }

  int64_t integer(int64_t id, int64_t index) const {
    if (index >= tensor(id).sizes[0]) fail("cuDNN: tensor {} is too short for the batch", id);
    const size_t bytes = tensor(id).type == CUDNN_DATA_INT64 ? 8 : 4;
    const Span span = at(id, index, 1, bytes);
    span.require_written(kWhat);
    int64_t value = 0;
    std::memcpy(&value, span.data(), bytes);
    return value;
  }
  int64_t length(Slot lengths) const { return integer(lengths, sequence_); }

  Rows read(Slot slot, int64_t rows) const {
    const cudnnDataType_t type = tensor(slot).type;
    Rows matrix(rows);
    for (int64_t position = 0; position < rows; ++position) {
      const Span span = row(slot, position);
      span.require_written(kWhat);
      const auto* halves = reinterpret_cast<const uint16_t*>(span.data());
      if (type == CUDNN_DATA_FLOAT) matrix[position] = {*reinterpret_cast<const float*>(span.data())};
      for (size_t i = 0; type != CUDNN_DATA_FLOAT && i < span.size() / 2; ++i) {
        matrix[position].push_back(type == CUDNN_DATA_HALF ? Float16::widen(halves[i]) : BFloat16::widen(halves[i]));
      }
    }
    return matrix;
  }

  void write(Slot slot, const Rows& matrix) const {
    const cudnnDataType_t type = tensor(slot).type;
    for (size_t position = 0; position < matrix.size(); ++position) {
      const Span span = row(slot, position);
      const std::vector<float>& values = matrix[position];
      auto* halves = reinterpret_cast<uint16_t*>(span.data());
      if (type == CUDNN_DATA_FLOAT) *reinterpret_cast<float*>(span.data()) = values[0];
      for (size_t i = 0; type != CUDNN_DATA_FLOAT && i < values.size(); ++i) {
        halves[i] = type == CUDNN_DATA_HALF ? Float16::narrow(values[i]) : BFloat16::narrow(values[i]);
      }
      span.set_written(true);
    }
  }

  // What dropout multiplies each weight by. Any generator serves that is not the product's.
  Rows mask(int64_t queries, int64_t keys) const {
    Rows mask(queries, std::vector<float>(keys, 1));
    if (!has(kDropoutSeed)) return mask;
    const double keep = call_.graph.keep_probability;
    const double drawn = injected("cudnn-rate") ? keep * keep : keep;
    uint64_t state = injected("cudnn-seed") ? 0 : integer(kDropoutSeed, 0) + integer(kDropoutCounter, 0);
    state += sequence_ * 0x1234567 + head_ + (has(kOutputGrad) && injected("cudnn-mask") ? 1 : 0);
    const auto draw = [&] {
      state = (state ^ state >> 29) * 6364136223846793005U + 1442695040888963407U;
      return static_cast<double>(state >> 11) * 0x1p-53;
    };
    draw();
    for (auto& factors : mask) std::ranges::generate(factors, [&] { return draw() < drawn ? 1 / keep : 0; });
    return mask;
  }

 private:
  const CudnnTensor& tensor(int64_t id) const {
    if (!has(id) || !call_.graph.tensors.contains(id)) fail("cuDNN: the graph or the call lacks tensor {}", id);
    return call_.graph.tensors.at(id);
  }

  Span at(int64_t id, int64_t first, int64_t count, size_t element_bytes) const {
    const char* base = static_cast<const char*>(call_.pointers.at(id));
    if (reinterpret_cast<uintptr_t>(base) % tensor(id).alignment != 0) fail("cuDNN: tensor {} is misaligned", id);
    return Span::checked(base + first * element_bytes, count * element_bytes, call_.device, kWhat);
  }

  // The frontend hands some tensors over transposed. Channels lie side by side either way.
  Span row(Slot slot, int64_t position) const {
    const CudnnTensor& t = tensor(slot);
    const int along = t.strides[3] == 1 ? 2 : 3;
    if (position >= t.sizes[along]) fail("cuDNN: a sequence is longer than the graph's {} tokens", t.sizes[along]);
    const int64_t start = t.starts_id != 0 ? integer(t.starts_id, sequence_) : sequence_ * t.strides[0];
    const int64_t first = start + head_ * t.strides[1] + position * t.strides[along];
    if (t.starts_id != 0 && first >= integer(t.starts_id, sequence_ + 1)) fail("cuDNN: a sequence overlaps the next");
    return at(slot, first, t.sizes[5 - along], t.type == CUDNN_DATA_FLOAT ? 4 : 2);
  }

  const CudnnCall& call_;
  int64_t sequence_, head_;
};

float dot(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

void add_scaled(std::vector<float>& sum, float factor, const std::vector<float>& term) {
  sum.resize(term.size());
  for (size_t i = 0; i < term.size(); ++i) sum[i] += factor * term[i];
}

void run_head(const Head& head, float scale) {
  const int64_t queries = head.length(kQueryLengths);
  const int64_t keys = head.length(kKeyLengths);
  const Rows q = head.read(kQuery, queries), k = head.read(kKey, keys), v = head.read(kValue, keys);
  const Rows mask = head.mask(queries, keys);
  if (!head.has(kOutputGrad)) {
    Rows output(queries), statistics(queries);
    std::vector<float> scores(injected("cudnn-output") && keys > 128 ? 128 : keys);
    for (int64_t i = 0; i < queries; ++i) {
      for (size_t j = 0; j < scores.size(); ++j) scores[j] = scale * dot(q[i], k[j]);
      const float top = std::ranges::max(scores);
      float sum = 0;
      for (const float score : scores) sum += std::exp(score - top);
      statistics[i] = {top + std::log(sum)};
      for (size_t j = 0; j < scores.size(); ++j) {
        add_scaled(output[i], std::exp(scores[j] - statistics[i][0]) * mask[i][j], v[j]);
      }
    }
    head.write(kOutput, output);
    head.write(kStatistics, statistics);
    return;
  }
  const Rows output = head.read(kOutput, queries), output_grad = head.read(kOutputGrad, queries);
  const Rows statistics = head.read(kStatistics, queries);
  const float key_error = injected("cudnn-gradient") ? 1.1F : 1;
  Rows q_grad(queries), k_grad(keys), v_grad(keys);
  for (int64_t i = 0; i < queries; ++i) {
    const float mean = dot(output[i], output_grad[i]);
    for (int64_t j = 0; j < keys; ++j) {
      const float weight = std::exp(scale * dot(q[i], k[j]) - statistics[i][0]);
      const float score_grad = scale * weight * (dot(output_grad[i], v[j]) * mask[i][j] - mean);
      add_scaled(q_grad[i], score_grad, k[j]);
      add_scaled(k_grad[j], score_grad * key_error, q[i]);
      add_scaled(v_grad[j], weight * mask[i][j], output_grad[i]);
    }
  }
  head.write(kQueryGrad, q_grad);
  head.write(kKeyGrad, k_grad);
  head.write(kValueGrad, v_grad);
}

}  // namespace

void run_cudnn_attention(const CudnnCall& call) {
  const std::vector<int64_t>& sizes = call.graph.tensors.at(kQuery).sizes;
  for (int64_t sequence = 0; sequence < sizes[0]; ++sequence) {
    for (int64_t head = 0; head < sizes[1]; ++head) run_head(Head(call, sequence, head), call.scale);
  }
}

}  // namespace gpusim
