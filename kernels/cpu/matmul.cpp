#include "kernels/cpu/matmul.h"

namespace bert::cpu {
namespace {

// Row 0 is packed for the forward product, and row 1 for the input's gradient.
Bf16* packed_copy(const Parameter& weight, int row) {
  return weight.packed.present() ? weight.packed.row<Bf16>(row) : nullptr;
}

}  // namespace

void pack(const Parameter& weight, const Context& context) {
  const Tensor& master = weight.master;
  bf16::pack_right(Matrix::of(master).transposed(), master.cols, master.rows, packed_copy(weight, 0), context);
  bf16::pack_right(Matrix::of(master), master.rows, master.cols, packed_copy(weight, 1), context);
}

Product forward_product(const Tensor& input, const Parameter& weight, const Tensor& output) {
  return {.precision = input.dtype,
          .left = Matrix::of(input),
          .right = Matrix::of(weight.master).transposed(),
          .result = Matrix::of(output),
          .rows = input.rows,
          .columns = weight.master.rows,
          .depth = weight.master.cols,
          .write = Write::overwrite,
          .packed_right = packed_copy(weight, 0)};
}

Product input_grad_product(const Tensor& output_grad, const Parameter& weight, const Tensor& input_grad, Write write) {
  return {.precision = output_grad.dtype,
          .left = Matrix::of(output_grad),
          .right = Matrix::of(weight.master),
          .result = Matrix::of(input_grad),
          .rows = output_grad.rows,
          .columns = weight.master.cols,
          .depth = weight.master.rows,
          .write = write,
          .packed_right = packed_copy(weight, 1)};
}

void add_weight_grad(const Tensor& output_grad, const Tensor& input, const Parameter& weight, const Context& context) {
  if (!weight.grad.present()) return;
  multiply("weights' gradient",
           {.precision = input.dtype,
            .left = Matrix::of(output_grad).transposed(),
            .right = Matrix::of(input),
            .result = Matrix::of(weight.grad),
            .rows = weight.grad.rows,
            .columns = input.cols,
            .depth = input.rows,
            .write = Write::accumulate},
           context);
}

}  // namespace bert::cpu
