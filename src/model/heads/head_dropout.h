// A dropout in a head, together with the buffers that it writes.
#pragma once

#include <vector>

#include "model/device_batch.h"
#include "model/parameter_store.h"

namespace bert {

class HeadDropout {
 public:
  // The sites of the heads' stage, which draw different masks.
  static constexpr int kBeforeScores = 0;
  static constexpr int kBeforePooler = 1;

  // `rows` is the most that it will be given.
  HeadDropout(Arena& arena, const ParameterStore& parameters, int site, double probability, int64_t rows)
      : stage_(parameters.spec().layer_count() + 1),
        site_(site),
        probability_(probability),
        output_(arena.take_variable(parameters.backend().traits().dtype, probability > 0 ? rows : 0,
                                    parameters.spec().hidden_size)) {}

  // `input` stands for the first of the batch's kept rows. Returns the output, which is `input` if nothing is dropped.
  Variable append(std::vector<Op>& ops, const Variable& input, const DeviceBatch& batch,
                  const ForwardOptions& options) const {
    const Dropout dropout = options.dropout_at(stage_, site_, probability_);
    if (!dropout.active()) return input;
    const int64_t rows = input.value.rows;
    ops.emplace_back(Drop{input, batch.kept_row_keys.first_rows(rows), dropout, output_.first_rows(rows)});
    return output_.first_rows(rows);
  }

 private:
  int64_t stage_;
  int site_;
  double probability_;
  Variable output_;  // [rows, H]
};

}  // namespace bert
