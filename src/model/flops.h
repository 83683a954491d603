// Counts the arithmetic of training, for the speeds in the log and for estimates.
#pragma once

#include "model/model_definition.h"

namespace bert {

// The size of some sequences, in the sums that their cost depends on.
struct WorkCounts {
  double sequences = 0;
  double tokens = 0;
  double squared_lengths = 0;
  double masked_tokens = 0;
};

// Of the matrix products in forward and backward. Padding, recomputation and the last layer's pruned rows are left out.
inline double training_flops(const ModelDefinition& model, const WorkCounts& work) {
  const ModelSpec& spec = model.spec;
  const auto hidden = static_cast<double>(spec.hidden_size);
  const auto layers = static_cast<double>(spec.layer_count());
  const double after_attention = hidden * (hidden + 2 * static_cast<double>(spec.intermediate_size));
  const double projection =
      spec.embeddings.projection.empty() ? 0 : static_cast<double>(spec.embeddings.width) * hidden;
  const double multiplies = layers * (3 * hidden * hidden * work.tokens + 2 * hidden * work.squared_lengths) +
                            after_attention * ((layers - 1) * work.tokens + work.masked_tokens + work.sequences) +
                            model.head->multiplies_per_masked_token(spec) * work.masked_tokens +
                            projection * work.tokens;
  return 6 * multiplies;  // with an add each, once in forward and twice in backward
}

}  // namespace bert
