// The three matrix products of a dense layer, in the precision of its activations. `output` and `output_grad` may have
// more columns than the weight has rows, and the extra ones are left alone.
#pragma once

#include "kernels/cpu/product.h"

namespace bert::cpu {

// output = input * weight^T
Product forward_product(const Tensor& input, const Parameter& weight, const Tensor& output);
// input_grad (+)= output_grad * weight
Product input_grad_product(const Tensor& output_grad, const Parameter& weight, const Tensor& input_grad, Write write);
// weight.grad += output_grad^T * input, if there is one
void add_weight_grad(const Tensor& output_grad, const Tensor& input, const Parameter& weight, const Context& context);

}  // namespace bert::cpu
