// Describes our products to cuBLASLt, asks it for algorithms, and runs them.
#include "kernels/cuda/cublaslt.h"

#include <string>

#include "core/exit_status.h"
#include "kernels/cuda/cublaslt_faults.h"

namespace bert::cuda {
namespace {

constexpr uint32_t kFullAlignment = 256;

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(ExitStatus::failure,
              std::string("cuBLASLt could not ") + action + ": " + cublasLtGetStatusString(status));
}

bool succeeded(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) cudaGetLastError();  // or our next launch could be blamed for it
  return status == CUBLAS_STATUS_SUCCESS;
}

// These statuses come before any work is queued, so the product can safely be tried another way.
bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
         status == CUBLAS_STATUS_ARCH_MISMATCH;
}

// Reads one of an algorithm's 32-bit attributes.
int32_t attribute_of(const Algorithm& algorithm, cublasLtMatmulAlgoConfigAttributes_t attribute) {
  int32_t value = 0;
  size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof(value), &written),
        "describe an algorithm");
  return value;
}

uint32_t alignment_of(const void* pointer, int64_t stride_bytes = 0) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(pointer) | stride_bytes | kFullAlignment;
  return static_cast<uint32_t>(bits & -bits);
}

// The alignment that every column's start has, and not just the first one's.
uint32_t alignment_of(const Matrix& matrix) {
  return alignment_of(matrix.data, matrix.leading * size_of(matrix.dtype));
}

cudaDataType_t library_type(DType dtype) {
  switch (dtype) {
    case DType::f32:
      return CUDA_R_32F;
    case DType::f16:
      return CUDA_R_16F;
    case DType::bf16:
      return CUDA_R_16BF;
    case DType::f64:
    case DType::i32:
    case DType::u64:
    case DType::u8:
      break;
  }
  throw Error(ExitStatus::failure, "products take fp32, fp16 and bf16 only");
}

// An epilogue is what the library does to the product before it stores it.
cublasLtEpilogue_t epilogue_of(const Product& product) {
  const bool has_bias = product.bias != nullptr;
  switch (product.shape.kind) {
    case ProductKind::output:
    case ProductKind::input_grad:
    case ProductKind::weight_grad:
      return has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    case ProductKind::output_with_gelu:
      return has_bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
    case ProductKind::input_grad_with_gelu:
      // DGELU_BGRAD would also give the bias's gradient, but rounded to the output's 16 bits.
      return CUBLASLT_EPILOGUE_DGELU;
  }
  __builtin_unreachable();
}

// All three split-K schemes add in sequence: in place, under counters in the workspace, or in a separate step. But two
// of them hold the partial sums in the output's type, which loses precision unless that is fp32.
uint32_t reduction_schemes_for(const Matrix& output) {
  return output.dtype == DType::f32 ? CUBLASLT_REDUCTION_SCHEME_MASK : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
}

}  // namespace

CublasHandle open_cublas() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "start");
  return CublasHandle(handle);
}

std::string describe(const Algorithm& algorithm) {
  const auto text = [&](cublasLtMatmulAlgoConfigAttributes_t attribute) {
    return std::to_string(attribute_of(algorithm, attribute));
  };
  return "id " + text(CUBLASLT_ALGO_CONFIG_ID) + ", tile " + text(CUBLASLT_ALGO_CONFIG_TILE_ID) + ", stages " +
         text(CUBLASLT_ALGO_CONFIG_STAGES_ID) + ", splits " + text(CUBLASLT_ALGO_CONFIG_SPLITK_NUM) + ", reduction " +
         text(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME);
}

Problem::Key Problem::key_of(const Product& p) {
  return {static_cast<int64_t>(p.shape.kind),
          p.shape.inputs,
          p.shape.outputs,
          p.token_rows(),
          static_cast<int64_t>(p.a.dtype),
          p.b.leading,
          p.d.leading,
          alignment_of(p.a),
          alignment_of(p.b),
          alignment_of(p.d),
          p.bias != nullptr ? alignment_of(p.bias) : 0,
          alignment_of(p.gelu_input)};
}

bool Problem::is_fully_aligned(const Product& product) {
  uintptr_t bits = 0;
  for (const void* pointer :
       std::array<const void*, 5>{product.a.data, product.b.data, product.d.data, product.bias, product.gelu_input}) {
    bits |= reinterpret_cast<uintptr_t>(pointer);
  }
  return bits % kFullAlignment == 0;
}

Problem::Layout Problem::layout_of(const Matrix& matrix) {
  const cudaDataType_t type = library_type(matrix.dtype);
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, type, matrix.rows, matrix.columns, matrix.leading), "describe a matrix");
  return Layout(layout);
}

template <class T>
void Problem::set(cublasLtMatmulDescAttributes_t attribute, const T& value) const {
  check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(T)), "describe a product");
}

void Problem::point_at(const Product& product) const {
  if (product.bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  if (product.gelu_input != nullptr) set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, product.gelu_input);
}

Problem::Problem(cublasLtHandle_t handle, const Product& product, bool use_tf32)
    : handle_(handle),
      described_(product),
      a_(layout_of(product.a)),
      b_(layout_of(product.b)),
      d_(layout_of(product.d)) {
  cublasLtMatmulDesc_t operation = nullptr;
  check(cublasLtMatmulDescCreate(&operation, use_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
        "describe a product");
  operation_.reset(operation);
  set(CUBLASLT_MATMUL_DESC_TRANSA, product.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, product.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(product));
  if (product.gelu_input != nullptr) set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, product.d.leading);
  point_at(product);  // the heuristic reads these pointers' alignment
}

bool Problem::is_known_to_be_wrong(const Algorithm& algorithm) const {
  const Matrix& a = described_.a;
  return splits_wrongly(attribute_of(algorithm, CUBLASLT_ALGO_CONFIG_ID),
                        attribute_of(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM), a.is_transposed ? a.rows : a.columns);
}

std::vector<Algorithm> Problem::find_algorithms(int most, uint64_t workspace_bytes) const {
  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "create a preference");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value)), "set a preference");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reduction_schemes_for(described_.d));
  // The heuristic assumes full alignment unless it is told of less.
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(described_.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(described_.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(described_.d));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(described_.d));

  std::vector<cublasLtMatmulHeuristicResult_t> results(most);
  int count = 0;
  if (!succeeded(cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), a_.get(), b_.get(), d_.get(), d_.get(),
                                                preference, most, results.data(), &count)))
    return {};
  std::vector<Algorithm> algorithms;
  for (int i = 0; i < count; ++i) {
    if (results[i].state != CUBLAS_STATUS_SUCCESS || is_known_to_be_wrong(results[i].algo)) continue;
    algorithms.push_back(results[i].algo);
  }
  return algorithms;
}

bool Problem::accepts(const Algorithm& algorithm, uint64_t workspace_bytes) const {
  cublasLtMatmulHeuristicResult_t result{};
  return succeeded(cublasLtMatmulAlgoCheck(handle_, operation_.get(), a_.get(), b_.get(), d_.get(), d_.get(),
                                           &algorithm, &result)) &&
         result.workspaceSize <= workspace_bytes && !is_known_to_be_wrong(algorithm);
}

bool Problem::try_run(const Product& product, const Algorithm& algorithm, const Lane& lane) const {
  point_at(product);
  const float alpha = 1;
  const float beta = product.write == Write::accumulate ? 1 : 0;
  const cublasStatus_t status = cublasLtMatmul(
      handle_, operation_.get(), &alpha, product.a.data, a_.get(), product.b.data, b_.get(), &beta, product.d.data,
      d_.get(), product.d.data, d_.get(), &algorithm, lane.workspace, lane.workspace_bytes, lane.stream);
  if (succeeded(status)) return true;
  if (!is_refusal(status)) check(status, "run a product");
  return false;
}

}  // namespace bert::cuda
