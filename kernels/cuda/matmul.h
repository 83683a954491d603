#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/ops.h"

namespace bert::cuda {

// The three products of a dense layer, through cuBLASLt. They accumulate in fp32, and each shape is planned once.
// `output` and `output_grad` may have more columns than the weight has rows; the extra ones are left alone.
class Matmul {
 public:
  Matmul(cudaStream_t stream, bool use_tf32);
  Matmul(const Matmul&) = delete;
  Matmul& operator=(const Matmul&) = delete;
  ~Matmul();

  // output = input * weight^T, plus the bias if there is one and the library can fuse it. Returns whether it did.
  bool project(const Tensor& input, const Parameter& weight, const Parameter& bias, const Tensor& output);
  // input.grad (+)= output_grad * weight, and weight.grad += output_grad^T * input.value
  void project_backward(const Variable& input, const Parameter& weight, const Tensor& output_grad, Write input_grad);

 private:
  class Library;
  std::unique_ptr<Library> library_;
};

}  // namespace bert::cuda
