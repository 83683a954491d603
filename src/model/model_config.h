#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/settings.h"
#include "kernels/ops.h"

namespace bert {

enum class Architecture { bert, albert };

// What sits on the encoder.
struct HeadConfig {
  enum class Kind { pretraining, spans, classes };

  // Of the model that a config.json describes. One with a head that is unknown here counts as pretraining.
  static HeadConfig from_file(const Path& config_json);

  bool is_regression() const { return labels.size() == 1; }
  bool operator==(const HeadConfig&) const = default;

  Kind kind = Kind::pretraining;
  std::vector<std::string> labels;  // the classes' names. As in Hugging Face, a single one means regression
};

// The keys of Hugging Face's config.json that change the model, with its defaults.
struct ModelConfig {
  int64_t vocab_size = 30522;
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t intermediate_size = 3072;
  int64_t max_position_embeddings = 512;
  int64_t type_vocab_size = 2;
  int64_t pad_token_id = 0;  // -1: there is none
  Activation hidden_act = Activation::gelu_erf;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  double initializer_range = 0.02;
  double layer_norm_eps = 1e-12;
  Architecture architecture = Architecture::bert;
  int64_t embedding_size = 128;              // ALBERT's; see embedding_width()
  std::optional<double> classifier_dropout;  // absent: the architecture's default
  HeadConfig head;                           // chosen by the program, and never by a key

  std::string activation_name() const { return hidden_act == Activation::gelu_tanh ? "gelu_new" : "gelu"; }
  bool is_albert() const { return architecture == Architecture::albert; }
  int64_t embedding_width() const { return is_albert() ? embedding_size : hidden_size; }
  // Of a pass that predicts.
  int64_t scores_per_row() const {
    return head.kind == HeadConfig::Kind::pretraining ? vocab_size
           : head.kind == HeadConfig::Kind::spans     ? 2
                                                      : std::ssize(head.labels);
  }
  // Before the classifier of a pooled row. BERT's NSP head has none.
  double pooled_dropout() const;

  // Every key that a config may hold, including those that change nothing here.
  static const std::vector<std::string>& keys();
  static ModelConfig from_file(const Path& config_json);

  // Takes the keys that `section` has, and refuses a model that this program would compute differently.
  void read(const Section& section);
  // Refuses sizes that contradict each other. `section` is blamed.
  void check(const Section& section) const;
  // Refuses unless the weights of the model in `folder` fit this one.
  void require_shape_of(const Path& folder) const;
  // Such as BertForPreTraining.
  std::string class_name() const;
  std::string to_json() const;
};

// NVIDIA's checkpoints pad the vocabulary to a multiple of 8 with rows that no token uses.
inline bool is_padded_vocabulary(int64_t stored_rows, int64_t vocab_size) {
  return stored_rows == round_up(vocab_size, 8);
}

}  // namespace bert
