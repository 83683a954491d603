// Which of several ways to the same result a GPU takes. The defaults are the plain path; tuning finds the others.
// CUDA files include this header, so it is C++17.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops.h"

namespace bert {

// The products of a dense layer. Those with GELU are for its tanh form alone.
enum class ProductKind { output, output_with_gelu, input_grad, input_grad_with_gelu, weight_grad };

inline bool is_forward(ProductKind kind) {
  switch (kind) {
    case ProductKind::output:
    case ProductKind::output_with_gelu:
      return true;
    case ProductKind::input_grad:
    case ProductKind::input_grad_with_gelu:
    case ProductKind::weight_grad:
      return false;
  }
  __builtin_unreachable();
}

inline bool fuses_gelu(ProductKind kind) {
  return kind == ProductKind::output_with_gelu || kind == ProductKind::input_grad_with_gelu;
}

// Everything that describes a product, except its number of rows.
struct ProductShape {
  ProductKind kind = ProductKind::output;
  int64_t inputs = 0;
  int64_t outputs = 0;
  bool adds = false;  // a bias to the output, or the input's gradient to what is there

  static ProductShape of(ProductKind kind, const Linear& op) {
    const bool adds =
        kind == ProductKind::input_grad ? op.input_grad == Write::accumulate : is_forward(kind) && op.bias.present();
    return {kind, op.weight.working.cols, op.weight.working.rows, adds};
  }
  bool operator==(const ProductShape& other) const {
    return kind == other.kind && inputs == other.inputs && outputs == other.outputs && adds == other.adds;
  }
};

// The row counts of the micro-batches that a tactic has been checked on. It is timed at the usual one.
struct RowCounts {
  int64_t least = 0;
  int64_t usual = 0;
  int64_t most = 0;
};

// The cuBLASLt algorithm that tuning chose for one shape of product.
struct ProductTactic {
  ProductShape shape;
  RowCounts rows;
  int algorithm = 0;  // its place, from 0, in the list that cuBLASLt's heuristic gives for the usual rows
};

struct Tactics {
  bool one_kernel_attention = false;    // the backward pass, where has_one_kernel_backward() holds
  bool second_stream = false;           // the weights' gradients run beside the rest of the backward pass
  std::vector<ProductTactic> products;  // a GELU epilogue is used only for a product that is listed here
};

}  // namespace bert
