#pragma once

#include "model/model_config.h"

namespace bert {

// Sums over some sequences.
struct WorkCounts {
  double sequences = 0;
  double tokens = 0;
  double squared_lengths = 0;
  double masked_tokens = 0;
};

// Of the matrix products in forward and backward. Padding, recomputation and the last layer's pruned rows are left out.
inline double training_flops(const ModelConfig& config, const WorkCounts& work) {
  const auto hidden = static_cast<double>(config.hidden_size);
  const auto layers = static_cast<double>(config.num_hidden_layers);
  const double after_attention = hidden * (hidden + 2 * static_cast<double>(config.intermediate_size));
  const auto width = static_cast<double>(config.embedding_width());
  const double per_masked =
      config.head.kind == HeadConfig::Kind::pretraining ? width * (hidden + static_cast<double>(config.vocab_size)) : 0;
  const double multiplies = layers * (3 * hidden * hidden * work.tokens + 2 * hidden * work.squared_lengths) +
                            after_attention * ((layers - 1) * work.tokens + work.masked_tokens + work.sequences) +
                            per_masked * work.masked_tokens + (config.is_albert() ? width * hidden * work.tokens : 0);
  return 6 * multiplies;  // with an add each, once in forward and twice in backward
}

}  // namespace bert
