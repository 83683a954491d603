// Hugging Face's names for the model's parts. Those of a dense layer or a norm go on with ".weight" and ".bias".
#pragma once

#include <cstdint>
#include <string>

#include "model/model_config.h"

namespace bert {

struct TensorNames {
  explicit TensorNames(const ModelConfig& config);

  std::string base;  // "bert." or "albert."
  std::string word_table, position_table, type_table, embedding_norm;
  std::string embedding_projection;  // ALBERT's
  std::string pooler;
  std::string classifier;  // of the sentence task, the classes or the spans
  std::string token_transform, token_norm, token_bias;
  std::string tied_decoder;  // another name for the word table and token_bias
};

// All of ALBERT's layers have the same names, and so the same weights.
struct LayerNames {
  LayerNames(const ModelConfig& config, int64_t layer);

  std::string query, key, value, attention_output, attention_norm, intermediate, output, output_norm;
};

}  // namespace bert
