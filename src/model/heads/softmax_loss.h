// A head's last dense layer together with its cross-entropy, and the buffer that the two share.
#pragma once

#include "model/parameter_store.h"

namespace bert {

class SoftmaxLoss {
 public:
  // `rows` is the most that it will be given.
  SoftmaxLoss(Arena& arena, const ParameterStore& parameters, const std::string& name, int64_t rows)
      : dense_(parameters.dense(name)),
        logits_(arena.take(parameters.backend().traits().dtype, rows,
                           round_up(dense_.weight.master.rows, Classify::kLogitAlignment))) {}

  // `labels` may have more rows than `input`.
  Classify op(const Variable& input, const Tensor& labels, float gradient_scale, const Tensor& sum) const {
    return {.input = input,
            .weight = dense_.weight,
            .bias = dense_.bias,
            .labels = labels.first_rows(input.value.rows),
            .gradient_scale = gradient_scale,
            .logits = logits_.first_rows(input.value.rows),
            .totals = sum};
  }

 private:
  Dense dense_;
  Tensor logits_;  // [rows, classes rounded up]
};

}  // namespace bert
