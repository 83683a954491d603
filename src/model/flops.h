// Counts the arithmetic of training, for the speeds in the log and for estimates.
#pragma once

#include "model/parameter_table.h"

namespace bert {

// The size of some sequences, in the sums that their cost depends on.
struct WorkCounts {
  // The pairs of a query and a key that such a layer scores.
  double pairs(const AttentionSpec& attention) const {
    return attention.reach == Attention::kWholeSequence ? squared_lengths : local_pairs;
  }

  double sequences = 0;
  double tokens = 0;
  double squared_lengths = 0;
  double masked_tokens = 0;
  double local_pairs = 0;  // of a query and a key within ModelSpec::local_attention()'s window
};

// Of the matrix products in forward and backward. Padding, recomputation and the last layer's pruned rows are left out.
// So is what frozen tensors spare.
double training_flops(const ModelDefinition& model, const ParameterTable& table, const WorkCounts& work);

}  // namespace bert
