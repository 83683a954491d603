// The masked-token head's first layers: a dense layer, its activation and a norm. Some families start every head with
// them.
#pragma once

#include <vector>

#include "model/device_batch.h"
#include "model/heads/projection.h"

namespace bert {

class Transform {
 public:
  static void declare_parameters(const ModelSpec& spec, ModelPart part, ParameterTable& table) {
    table.add_dense({spec.heads.token_transform}, part, spec.embeddings.width, spec.hidden_size, spec.biases.transform);
    table.add_norm(spec.heads.token_norm, part, spec.embeddings.width, spec.biases.norm);
  }

  // `rows` is the most that it will be given.
  Transform(Arena& arena, const ParameterStore& parameters, int64_t rows)
      : dense_(arena, parameters, parameters.spec().heads.token_transform,
               parameters.spec().heads.transform_activation.value_or(parameters.spec().activation), rows),
        norm_(parameters.layer_norm(parameters.spec().heads.token_norm, dense_.output_buffer(),
                                    arena.take(DType::f32, rows, 1))),
        output_(arena.take_variable(dense_.output_buffer().dtype, rows, dense_.output_buffer().cols)) {}

  // Returns its output, which has as many rows as the input.
  Variable append(std::vector<Op>& ops, const Variable& input) const {
    const int64_t rows = input.value.rows;
    const Variable activated = dense_.append(ops, input);
    ops.emplace_back(AddNorm{.input = activated, .norm = first_rows(norm_, rows), .output = output_.first_rows(rows)});
    return output_.first_rows(rows);
  }

 private:
  Projection dense_;
  LayerNorm norm_;
  Variable output_;  // [rows, the tables' width]
};

}  // namespace bert
