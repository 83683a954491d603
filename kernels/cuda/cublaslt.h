// A thin layer over cuBLASLt, NVIDIA's library of matrix products. The library may refuse any problem or algorithm, so
// these calls report a refusal in their result. They throw only if it accepts a launch and then fails.
#pragma once

#include <cublasLt.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/cuda/product.h"
#include "kernels/cuda/runtime.h"

namespace bert::cuda {

using CublasHandle = Owned<cublasLtHandle_t, cublasLtDestroy>;
using Algorithm = cublasLtMatmulAlgo_t;

CublasHandle open_cublas();
// Gives an algorithm's configuration as text, which tells it from the others in a list.
std::string describe(const Algorithm& algorithm);

// Where a product runs. Streams that run at once need a workspace each.
struct Lane {
  cudaStream_t stream;
  void* workspace;
  uint64_t workspace_bytes;
};

// The library's description of a product. It serves every product that has the same key.
class Problem {
 public:
  using Key = std::array<int64_t, 12>;
  static Key key_of(const Product& product);
  // Whether all of its pointers have the alignment of a fresh allocation.
  static bool is_fully_aligned(const Product& product);

  Problem(cublasLtHandle_t handle, const Product& product, bool use_tf32);

  // The heuristic's list, with the one that it expects to be fastest first.
  std::vector<Algorithm> find_algorithms(int most, uint64_t workspace_bytes) const;
  // Whether an algorithm that was found for another number of rows also serves this problem.
  bool accepts(const Algorithm& algorithm, uint64_t workspace_bytes) const;
  bool try_run(const Product& product, const Algorithm& algorithm, const Lane& lane) const;

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  static Layout layout_of(const Matrix& matrix);
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, const T& value) const;
  void point_at(const Product& product) const;
  bool is_known_to_be_wrong(const Algorithm& algorithm) const;

  cublasLtHandle_t handle_;
  Product described_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_, b_, d_;
};

}  // namespace bert::cuda
