// Would another of cuBLASLt's algorithms, or its GELU epilogues, beat what the back end does?
#include <cublasLt.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>

#include "backend/host_copy.h"
#include "core/errors.h"
#include "tests/bench/gpu_bench.h"

namespace bert::bench {
namespace {

constexpr uint64_t kWorkspaceBytes = 32 << 20;
constexpr int kMostAlgorithms = 12;
constexpr double kTolerance = 2e-2;  // a few roundings to bf16

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt refused a description: {}", cublasLtGetStatusString(status));
}

// d (+)= op(a) op(b). cuBLASLt reads our row-major tensors as their transposes.
struct Product {
  Tensor a;
  cublasOperation_t a_operation;
  Tensor b;
  cublasOperation_t b_operation;
  Tensor d;
  Write write = Write::overwrite;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  Tensor bias;            // or its gradient
  Tensor pre_activation;  // for a GELU epilogue
};

Product output_of(const Linear& op) {
  return {op.weight.working,
          CUBLAS_OP_T,
          op.input.value,
          CUBLAS_OP_N,
          op.output.value,
          Write::overwrite,
          op.bias.present() ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT,
          op.bias.working};
}
Product weight_grad_of(const Linear& op) {
  return {op.input.value, CUBLAS_OP_N, op.output.grad, CUBLAS_OP_T, op.weight.grad, Write::accumulate};
}
Product input_grad_of(const Linear& op) {
  return {op.weight.working, CUBLAS_OP_N, op.output.grad, CUBLAS_OP_N, op.input.grad};
}

// A product and the algorithms that the heuristic offers for it, with no limit on how they split their sums.
class Choices {
 public:
  Choices(cublasLtHandle_t handle, const Product& product) : handle_(handle), product_(product) {
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    operation_.reset(operation);
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.a_operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, product.b_operation);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, product.epilogue);
    if (product.bias.present()) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias.data);
    if (product.pre_activation.present()) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, product.pre_activation.data);
      set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, product.pre_activation.cols);
    }
    cublasLtMatmulPreference_t preference = nullptr;
    check(cublasLtMatmulPreferenceCreate(&preference));
    const cuda::Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
    check(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kWorkspaceBytes,
                                               sizeof(kWorkspaceBytes)));
    std::array<cublasLtMatmulHeuristicResult_t, kMostAlgorithms> results{};
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle, operation, a_.get(), b_.get(), d_.get(), d_.get(), preference, results.size(), results.data(), &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
    for (int i = 0; i < count; ++i) {
      if (results[i].state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(results[i].algo);
    }
  }

  bool try_run(size_t index, void* workspace, cudaStream_t stream) const {
    const float alpha = 1;
    const float beta = product_.write == Write::accumulate ? 1 : 0;
    return cublasLtMatmul(handle_, operation_.get(), &alpha, product_.a.data, a_.get(), product_.b.data, b_.get(),
                          &beta, product_.d.data, d_.get(), product_.d.data, d_.get(), &algorithms[index], workspace,
                          kWorkspaceBytes, stream) == CUBLAS_STATUS_SUCCESS;
  }

  std::vector<cublasLtMatmulAlgo_t> algorithms;

 private:
  using Layout = cuda::Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  static Layout layout_of(const Tensor& t) {
    const cudaDataType_t type = t.dtype == DType::f32 ? CUDA_R_32F : t.dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
    cublasLtMatrixLayout_t layout = nullptr;
    check(cublasLtMatrixLayoutCreate(&layout, type, t.cols, t.rows, t.cols));
    return Layout(layout);
  }
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, const T& value) {
    check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(T)));
  }

  cublasLtHandle_t handle_;
  Product product_;
  cuda::Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_ = layout_of(product_.a), b_ = layout_of(product_.b), d_ = layout_of(product_.d);
};

// The sum of the results' relative errors.
double relative_error(const std::vector<Values>& got, const std::vector<Values>& wanted) {
  double total = 0;
  for (size_t result = 0; result < wanted.size(); ++result) {
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < wanted[result].size(); ++i) {
      error += std::pow(got[result][i] - wanted[result][i], 2);
      size += std::pow(wanted[result][i], 2);
    }
    total += std::sqrt(error / size);
  }
  return total;
}

class Contest {
 public:
  explicit Contest(CudaBackend& backend) : backend_(backend) {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle));
    handle_.reset(handle);
    fmt::print("{:34}{:>10}{:>10}{:>10}{:>10}  {}\n", "work", "ours us", "best us", "speed-up", "error",
               "best algorithms");
  }

  // `ours`, and `products` in turn, must each leave the same values in `results`.
  void run(const std::string& name, const std::function<void()>& ours, const std::vector<Product>& products,
           const std::vector<Tensor>& results) {
    const double our_seconds = seconds_of(backend_, ours);
    const std::vector<Values> wanted = sample(results, ours);
    std::vector<std::pair<Choices, size_t>> winners;
    std::string picks;
    for (const Product& product : products) {
      Choices choices(handle_.get(), product);
      const std::optional<size_t> best = fastest(choices);
      if (!best) return fmt::print("{:34}{:10.1f}  cuBLASLt has no algorithm\n", name, 1e6 * our_seconds);
      picks += fmt::format("{}{} of {}", picks.empty() ? "" : ", ", *best + 1, choices.algorithms.size());
      winners.emplace_back(std::move(choices), *best);
    }
    // Timed afresh, since the least of several noisy times flatters.
    const auto theirs = [&] {
      for (const auto& [choices, index] : winners) launch(choices, index);
    };
    const double seconds = seconds_of(backend_, theirs);
    const double error = relative_error(sample(results, theirs), wanted);
    fmt::print("{:34}{:10.1f}{:10.1f}{:10.2f}{:10.1e}  {}\n", name, 1e6 * our_seconds, 1e6 * seconds,
               our_seconds / seconds, error, picks);
    if (!(error <= kTolerance)) disagreements_ += (disagreements_.empty() ? "" : "; ") + name;
  }

  void require_agreement() const {
    if (!disagreements_.empty()) fail("these results differ from ours, so ignore their times: {}", disagreements_);
  }

 private:
  void launch(const Choices& choices, size_t index) const {
    if (!choices.try_run(index, workspace_.get(), backend_.stream())) fail("an algorithm ran once and then failed");
  }

  std::optional<size_t> fastest(const Choices& choices) const {
    std::optional<size_t> best;
    double best_seconds = INFINITY;
    for (size_t index = 0; index < choices.algorithms.size(); ++index) {
      if (!choices.try_run(index, workspace_.get(), backend_.stream())) continue;
      const double seconds = seconds_of(backend_, [&] { launch(choices, index); });
      if (seconds >= best_seconds) continue;
      best = index;
      best_seconds = seconds;
    }
    return best;
  }

  // The last rows of each result, after one run from zero.
  std::vector<Values> sample(const std::vector<Tensor>& results, const std::function<void()>& work) const {
    constexpr int64_t kRows = 32;
    for (const Tensor& result : results) backend_.zero(result);
    work();
    std::vector<Values> samples(results.size());
    std::ranges::transform(results, samples.begin(), [&](const Tensor& result) {
      return download(backend_, result.row_range(result.rows - kRows, kRows));
    });
    return samples;
  }

  CudaBackend& backend_;
  cuda::Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  cuda::DeviceMemory workspace_ = cuda::allocate(kWorkspaceBytes);
  std::string disagreements_;
};

Linear dense(RandomTensors& tensors, const Variable& input, int64_t width, bool has_bias) {
  const int64_t rows = input.value.rows;
  const int64_t depth = input.value.cols;
  const Tensor weight = tensors.make(width, depth, 3 / std::sqrt(depth));
  Linear op{.input = input,
            .weight = {weight, weight, tensors.make(DType::f32, width, depth)},
            .output = {tensors.make(rows, width), tensors.make(rows, width)}};
  if (has_bias)
    op.bias = {tensors.make(DType::f32, 1, width), tensors.make(1, width), tensors.make(DType::f32, 1, width)};
  return op;
}

}  // namespace

void print_product_choices(CudaBackend& backend, const PassShape& shape) {
  const int64_t rows = shape.rows();
  const int64_t hidden = shape.hidden;
  RandomTensors tensors(backend);
  const Variable input{tensors.make(rows, hidden), tensors.make(rows, hidden)};
  const Linear qkv = dense(tensors, input, 3 * hidden, true);
  const Linear mix = dense(tensors, input, hidden, false);
  Linear up = dense(tensors, input, 4 * hidden, true);
  const Linear down = dense(tensors, up.output, hidden, false);
  const int64_t scratch_bytes = backend.scratch_bytes(
      {.rows = rows, .hidden = hidden, .widest_linear = 4 * hidden, .heads = shape.heads(), .length = shape.length});
  const std::shared_ptr<void> scratch = backend.allocate(scratch_bytes);
  backend.use_scratch({scratch.get(), DType::u8, scratch_bytes, 1});
  // A kernel that adds the bias reads its master copy.
  for (const Parameter& bias : {qkv.bias, up.bias}) backend.refresh_weights(bias);

  Contest contest(backend);
  for (Linear op : {qkv, mix, up, down}) {
    const std::string size = fmt::format("{} to {}", op.input.value.cols, op.output.value.cols);
    contest.run(size + ", forward", [&] { backend.forward(op); }, {output_of(op)}, {op.output.value});
    op.bias = {};  // its gradient is no product
    contest.run(size + ", backward", [&] { backend.backward(op); }, {weight_grad_of(op), input_grad_of(op)},
                {op.weight.grad, op.input.grad});
  }

  up.activation = Activation::gelu_tanh;
  up.pre_activation = tensors.make(rows, 4 * hidden);
  Product with_gelu = output_of(up);
  with_gelu.epilogue = CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
  with_gelu.pre_activation = up.pre_activation;
  contest.run("GELU epilogue, forward", [&] { backend.forward(up); }, {with_gelu},
              {up.output.value, up.pre_activation});

  // The slope is applied by the next layer's product, so this takes in both layers.
  backend.forward(up);
  Product with_slope = input_grad_of(down);
  with_slope.epilogue = CUBLASLT_EPILOGUE_DGELU_BGRAD;
  with_slope.bias = tensors.make(1, 4 * hidden);
  with_slope.pre_activation = up.pre_activation;
  const auto both_layers = [&] {
    backend.backward(down);
    backend.backward(up);
  };
  contest.run("GELU epilogue, backward of both", both_layers,
              {weight_grad_of(down), with_slope, weight_grad_of(up), input_grad_of(up)},
              {up.weight.grad, up.input.grad});
  contest.require_agreement();
}

}  // namespace bert::bench
