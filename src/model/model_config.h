// The values in a model's config.json. The model's family decides which keys there are and what they mean, and turns
// the values into the ModelSpec that the layers are built from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/key_table.h"
#include "model/model_spec.h"

namespace bert {

struct Family;
// The family of a config that has no model_type.
const Family& default_family();

// A family with rotary positions keeps the theta of its global layers under this key.
inline constexpr const char* kGlobalRopeThetaKey = "global_rope_theta";

// The fields have the names and the defaults of Hugging Face's BertConfig. A family may spell its keys otherwise.
struct ModelConfig {
  int64_t vocab_size = 30522;
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t intermediate_size = 3072;
  int64_t max_position_embeddings = 512;
  int64_t type_vocab_size = 2;
  int64_t pad_token_id = 0;  // -1: there is none
  // The tokenizer's [CLS] and [SEP]. Only transformers reads them.
  std::optional<int64_t> bos_token_id;
  std::optional<int64_t> eos_token_id;
  Activation hidden_act = Activation::gelu_erf;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  double initializer_range = 0.02;
  double layer_norm_eps = 1e-12;
  std::optional<double> classifier_dropout;
  const Family* family = &default_family();
  Json family_values = Json::object();  // of the keys that only this family has; see family_key()

  static ModelConfig defaults_of(const Family& family);
  // What the keys start from where no file describes the model.
  static ModelConfig as_published(const Family& family);
  static ModelConfig from_file(const Path& config_json);

  // Takes the keys that `section` sets. Another model_type first brings that family's defaults.
  void read(const Section& section);
  // Refuses values that contradict each other. `section` is blamed.
  void check(const Section& section) const;
  // Refuses unless the weights in `folder`, whose config is `stored`, fit this model.
  void require_shape_of(ModelConfig stored, const Path& folder) const;
  // Returns false, with nothing changed, if the family has no rotary positions.
  bool set_global_rope_theta(double theta);

  // model_type, and then every key of the family.
  KeyValues values() const;
  // Those that belong in a config.json, apart from what a head adds.
  Json to_json() const;
  ModelSpec spec() const;
};

// NVIDIA's checkpoints pad the vocabulary to a multiple of 8 with rows that no token uses.
inline bool is_padded_vocabulary(int64_t stored_rows, int64_t vocab_size) {
  return stored_rows == round_up(vocab_size, 8);
}

}  // namespace bert
