// A dense layer of a head, together with the buffers that it writes.
#pragma once

#include <vector>

#include "model/parameter_store.h"

namespace bert {

class Projection {
 public:
  // `rows` is the most that it will be given.
  Projection(Arena& arena, const ParameterStore& parameters, const std::string& name, Activation activation,
             int64_t rows) {
    const Dense dense = parameters.dense(name);
    op_ = {.weight = dense.weight,
           .bias = dense.bias,
           .output = arena.take_variable(parameters.backend().traits().dtype, rows, dense.weight.master.rows),
           .activation = activation};
    const Tensor& output = op_.output.value;
    if (activation != Activation::none) op_.pre_activation = arena.take(output.dtype, rows, output.cols);
  }

  const Tensor& output_buffer() const { return op_.output.value; }

  // Returns its output, which has as many rows as the input.
  Variable append(std::vector<Op>& ops, const Variable& input) const {
    Linear sized = op_;
    sized.input = input;
    sized.output = op_.output.first_rows(input.value.rows);
    sized.pre_activation = op_.pre_activation.first_rows(input.value.rows);
    ops.emplace_back(sized);
    return sized.output;
  }

 private:
  Linear op_;
};

}  // namespace bert
