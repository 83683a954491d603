#include "kernels/cuda/matmul.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "core/errors.h"
#include "kernels/cuda/runtime.h"

namespace bert::cuda {
namespace {

constexpr uint64_t kWorkspaceBytes = 32 << 20;  // what NVIDIA recommends from Hopper on

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt could not {}: {}", action, cublasLtGetStatusString(status));
}

// One of our row-major matrices, which cuBLASLt reads in column-major order and so sees transposed.
struct Operand {
  Operand(const Tensor& tensor, int64_t used_columns)
      : dtype(tensor.dtype), rows(used_columns), columns(tensor.rows), leading(tensor.cols) {
    // Heuristics assume 256 bytes unless told less, and every column must start so aligned, not just the first.
    const uintptr_t bits = reinterpret_cast<uintptr_t>(tensor.data) | leading * size_of(dtype) | 256;
    alignment = static_cast<uint32_t>(bits & -bits);
  }
  explicit Operand(const Tensor& tensor) : Operand(tensor, tensor.cols) {}

  Layout layout() const {
    const cudaDataType_t type = dtype == DType::f32 ? CUDA_R_32F : dtype == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
    cublasLtMatrixLayout_t created = nullptr;
    check(cublasLtMatrixLayoutCreate(&created, type, rows, columns, leading), "describe a matrix");
    return Layout(created);
  }

  auto operator<=>(const Operand&) const = default;

  DType dtype;
  int64_t rows, columns, leading;
  uint32_t alignment;
};

// d (+)= op(a) op(b), in the library's terms. It is all that a plan depends on.
struct Problem {
  Operand a;
  cublasOperation_t a_operation;
  Operand b;
  cublasOperation_t b_operation;
  Operand d;
  uint32_t bias_alignment = 0;  // 0: no bias

  auto operator<=>(const Problem&) const = default;
};

struct Plan {
  Operation operation;
  Layout a, b, d;
  std::optional<cublasLtMatmulAlgo_t> algorithm;  // absent if the library has none
};

template <class T>
void set(const Operation& operation, cublasLtMatmulDescAttributes_t attribute, const T& value) {
  check(cublasLtMatmulDescSetAttribute(operation.get(), attribute, &value, sizeof(T)), "describe a product");
}

Preference preference_for(const Problem& problem) {
  cublasLtMatmulPreference_t created = nullptr;
  check(cublasLtMatmulPreferenceCreate(&created), "create a preference");
  Preference preference(created);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(created, attribute, &value, sizeof(value)), "set a preference");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  // The other split-K schemes keep partial sums in the output's 16 bits, or add them in no fixed order.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.d.alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.d.alignment);
  return preference;
}

}  // namespace

class Matmul::Library {
 public:
  Library(cudaStream_t stream, bool use_tf32)
      : stream_(stream),
        compute_(use_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F),
        workspace_(allocate(kWorkspaceBytes)) {
    cublasLtHandle_t created = nullptr;
    check(cublasLtCreate(&created), "start");
    handle_.reset(created);
  }

  // Returns false if the library has no algorithm for the problem.
  bool try_run(const Problem& problem, const void* a, const void* b, void* d, Write write, const void* bias) {
    auto found = plans_.find(problem);
    if (found == plans_.end()) found = plans_.emplace(problem, make_plan(problem, bias)).first;
    const Plan& plan = found->second;
    if (!plan.algorithm) return false;
    if (bias != nullptr) set(plan.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    const float alpha = 1;
    const float beta = write == Write::accumulate ? 1 : 0;
    check(cublasLtMatmul(handle_.get(), plan.operation.get(), &alpha, a, plan.a.get(), b, plan.b.get(), &beta, d,
                         plan.d.get(), d, plan.d.get(), &*plan.algorithm, workspace_.get(), kWorkspaceBytes, stream_),
          "multiply");
    return true;
  }

  void run(const Problem& problem, const void* a, const void* b, void* d, Write write) {
    if (try_run(problem, a, b, d, write, nullptr)) return;
    fail("cuBLASLt has no algorithm on this GPU for a product of {} x {}. Try precision=fp32", problem.d.columns,
         problem.d.rows);
  }

 private:
  Plan make_plan(const Problem& problem, const void* bias) const {
    cublasLtMatmulDesc_t created = nullptr;
    check(cublasLtMatmulDescCreate(&created, compute_, CUDA_R_32F), "describe a product");
    Plan plan{Operation(created), problem.a.layout(), problem.b.layout(), problem.d.layout()};
    set(plan.operation, CUBLASLT_MATMUL_DESC_TRANSA, problem.a_operation);
    set(plan.operation, CUBLASLT_MATMUL_DESC_TRANSB, problem.b_operation);
    if (bias != nullptr) {
      set(plan.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(plan.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);  // the heuristic reads its alignment
    }
    std::array<cublasLtMatmulHeuristicResult_t, 4> results{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_.get(), created, plan.a.get(), plan.b.get(), plan.d.get(), plan.d.get(),
                                       preference_for(problem).get(), results.size(), results.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return plan;
    check(status, "choose an algorithm");
    for (int i = 0; i < count && !plan.algorithm; ++i) {
      if (results[i].state == CUBLAS_STATUS_SUCCESS) plan.algorithm = results[i].algo;
    }
    return plan;
  }

  cudaStream_t stream_;
  cublasComputeType_t compute_;
  DeviceMemory workspace_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  std::map<Problem, Plan> plans_;
};

Matmul::Matmul(cudaStream_t stream, bool use_tf32) : library_(std::make_unique<Library>(stream, use_tf32)) {}
Matmul::~Matmul() = default;

bool Matmul::project(const Tensor& input, const Parameter& weight, const Parameter& bias, const Tensor& output) {
  if (input.rows == 0) return true;
  const Tensor& w = weight.working;
  const Problem plain{Operand(w), CUBLAS_OP_T, Operand(input), CUBLAS_OP_N, Operand(output, w.rows)};
  if (bias.present()) {
    Problem fused = plain;
    fused.bias_alignment = Operand(bias.working).alignment;
    if (library_->try_run(fused, w.data, input.data, output.data, Write::overwrite, bias.working.data)) return true;
  }
  library_->run(plain, w.data, input.data, output.data, Write::overwrite);
  return false;
}

void Matmul::project_backward(const Variable& input, const Parameter& weight, const Tensor& output_grad,
                              Write input_grad) {
  if (input.value.rows == 0) return;
  const Operand grad(output_grad, weight.working.rows);
  library_->run({Operand(input.value), CUBLAS_OP_N, grad, CUBLAS_OP_T, Operand(weight.grad)}, input.value.data,
                output_grad.data, weight.grad.data, Write::accumulate);
  library_->run({Operand(weight.working), CUBLAS_OP_N, grad, CUBLAS_OP_N, Operand(input.grad)}, weight.working.data,
                output_grad.data, input.grad.data, input_grad);
}

}  // namespace bert::cuda
