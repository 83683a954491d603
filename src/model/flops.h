// Counts the arithmetic of training, for the speeds in the log and for estimates.
#pragma once

#include "model/parameter_table.h"

namespace bert {

// The size of some sequences, in the sums that their cost depends on.
struct WorkCounts {
  // `local` is the model's ModelSpec::local_attention().
  static WorkCounts of_sequence(int64_t length, int64_t masked, const AttentionSpec& local);

  WorkCounts& operator+=(const WorkCounts& more);
  WorkCounts times(double factor) const;
  // The pairs of a query and a key that such a layer scores.
  double pairs(const AttentionSpec& attention) const { return attention.has_window() ? local_pairs : squared_lengths; }

  double sequences = 0;
  double tokens = 0;
  double squared_lengths = 0;
  double masked_tokens = 0;
  double local_pairs = 0;  // of a query and a key within ModelSpec::local_attention()'s window
};

// Of the matrix products in forward and backward. Padding, recomputation and the last layer's pruned rows are left out.
// So is what frozen tensors spare.
double training_flops(const ModelDefinition& model, const ParameterTable& table, const WorkCounts& work);

// The same for each sequence of a batch, without going through the layers every time.
class SequenceCost {
 public:
  explicit SequenceCost(const ModelDefinition& model);

  WorkCounts counts(int64_t length, int64_t masked) const { return WorkCounts::of_sequence(length, masked, local_); }
  double flops(const WorkCounts& work) const;

 private:
  AttentionSpec local_;
  WorkCounts flops_of_one_;  // what one more of each count costs
};

}  // namespace bert
