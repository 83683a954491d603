// The three products of a dense layer. This is the only use of oneDNN, through a call that versions 2 and 3 share.
// `output` and `output_grad` may have more columns than the weight has rows; the extra ones are left alone.
#pragma once

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

// output = input * weight^T
void project(const Tensor& input, const Parameter& weight, const Tensor& output, Scratch scratch);
// input.grad (+)= output_grad * weight, and weight.grad += output_grad^T * input.value
void project_backward(const Variable& input, const Parameter& weight, const Tensor& output_grad, Write input_grad,
                      Scratch scratch);

}  // namespace bert::cpu
