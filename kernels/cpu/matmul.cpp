#include "kernels/cpu/matmul.h"

#include <dnnl.h>

#include "core/errors.h"

namespace bert::cpu {
namespace {

// c[m, n] (+)= a[m, k] * b[k, n], where 'T' says that an operand is stored transposed.
void sgemm(char a_layout, char b_layout, int64_t m, int64_t n, int64_t k, const Tensor& a, const Tensor& b,
           const Tensor& c, Write write) {
  const dnnl_status_t status = dnnl_sgemm(a_layout, b_layout, m, n, k, 1.0F, a.as<float>(), a.cols, b.as<float>(),
                                          b.cols, write == Write::accumulate ? 1.0F : 0.0F, c.as<float>(), c.cols);
  if (status != dnnl_success) fail("oneDNN failed a {} x {} x {} product with status {}", m, n, k, int{status});
}

}  // namespace

void project(const Tensor& input, const Parameter& weight, const Tensor& output) {
  if (input.rows == 0) return;
  sgemm('N', 'T', input.rows, weight.working.rows, input.cols, input, weight.working, output, Write::overwrite);
}

void project_backward(const Variable& input, const Parameter& weight, const Tensor& output_grad, Write input_grad) {
  const int64_t rows = input.value.rows;
  const int64_t outputs = weight.working.rows;
  const int64_t inputs = weight.working.cols;
  if (rows == 0) return;
  sgemm('T', 'N', outputs, inputs, rows, output_grad, input.value, weight.grad, Write::accumulate);
  sgemm('N', 'N', rows, inputs, outputs, output_grad, weight.working, input.grad, input_grad);
}

}  // namespace bert::cpu
