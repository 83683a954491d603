// An encoder, described as plain data: its sizes, where its norms and biases are, and what its tensors are called.
// A family (model/families) makes one from a config.json. The layers, the heads and the loop read only this, and so
// never ask which family they are running.
//
// Names are Hugging Face's. That of a dense layer or a norm is a prefix, which ".weight" and ".bias" complete.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/sampling.h"
#include "kernels/ops.h"

namespace bert {

// A token's input is norm(word row + position row + type row).
struct EmbeddingSpec {
  // The longest sequence that the model takes.
  int64_t max_length() const { return position_rows - first_position_row; }

  int64_t width = 0;               // of the three tables
  int64_t position_rows = 0;       // where there is no such table, the length that the model is stated to take
  int64_t first_position_row = 0;  // the row of a sequence's first token
  // The padding token is not counted as a position, and takes the row before first_position_row.
  bool positions_skip_padding = false;
  bool starts_with_sinusoids = false;  // a new position table has these in place of random values
  int64_t type_rows = 0;               // 0: there is no such table, and types are ignored
  int64_t padding_token = -1;          // its row starts at zero, and the lookup gives it no gradient. -1: there is none
  double dropout = 0;
  std::string word_table, type_table, norm;
  std::string position_table;  // empty if attention alone knows of positions
  std::string projection;      // a dense layer from `width` to the hidden size, or empty
};

enum class NormPlacement {
  after_residual,  // post-norm: x = norm(x + f(x))
  before_branch,   // pre-norm: x = x + f(norm(x))
};

// Which parts of the model have a bias.
struct BiasSpec {
  bool attention = true;
  bool feed_forward = true;
  bool norm = true;
  bool transform = true;     // the dense layer of HeadLayout::token_transform
  bool token_scores = true;  // HeadLayout::token_bias
};

// New matrices are drawn from normal distributions around 0.
struct InitializerSpec {
  double deviation_of(const std::string& tensor) const {
    return exceptions.contains(tensor) ? exceptions.at(tensor) : deviation;
  }

  double deviation = 0;
  double cutoff = 0;                         // no value lies more deviations than this from 0. With 0, any may
  std::map<std::string, double> exceptions;  // the tensors that have a deviation of their own
};

struct AttentionSpec {
  bool has_window() const { return reach != Attention::kWholeSequence; }
  bool is_rotated() const { return rotary_theta > 0; }
  // The pairs of a query and a key that it scores in one sequence.
  int64_t pairs(int64_t length) const {
    const int64_t unseen = std::max<int64_t>(0, length - 1 - reach);  // keys, by the first query
    return length * length - unseen * (unseen + 1);
  }

  int64_t heads = 0;
  double dropout = 0;                         // of the probabilities
  int32_t reach = Attention::kWholeSequence;  // how far before and after itself a query sees
  double rotary_theta = 0;                    // the base of the rotation's wavelengths. 0: Q and K are not rotated
};

// Neighbouring layers that have the same names share their weights.
//
// A layer ends each of its halves with a norm. In a pre-norm model that is the norm before the next half, so
// output_norm names the next layer's first norm, or the encoder's final one. The embeddings' norm serves the first
// layer.
struct LayerNames {
  // Whether `query` names one dense layer that gives Q, K and V, and `key` and `value` are empty.
  bool has_one_qkv() const { return key.empty(); }

  std::string query, key, value, attention_output, attention_norm, intermediate, output, output_norm;
};

struct LayerSpec {
  AttentionSpec attention;
  double attention_output_dropout = 0;  // these two come just before a residual is added
  double feed_forward_dropout = 0;
  double gate_dropout = 0;  // of a gated feed-forward's inner values
  LayerNames names;
};

// The dense layer that gives a head's scores, with the dropout before it.
struct ClassifierSpec {
  std::string name;
  double dropout = 0;
};

// The dense layer on a sequence's first token, with the dropout before it.
struct PoolerSpec {
  std::string name;
  Activation activation = Activation::tanh;
  double dropout = 0;
};

// What stands for a whole sequence.
enum class Pooling { first_token, mean };

// What the heads are made of in this family. A model has only those parts that its own head declares.
struct HeadLayout {
  // Without one, pretraining has no pooler either, and the pooler is a part of a fine-tuned classifier.
  bool has_sentence_task() const { return sentence_task != SentenceTask::none; }

  PoolerSpec pooler;
  Pooling pooling = Pooling::first_token;
  // Every fine-tuning head starts with token_transform and token_norm, as pretraining left them. There is no pooler.
  bool tasks_share_transform = false;
  SentenceTask sentence_task = SentenceTask::none;  // what `sentence_task: auto` means
  ClassifierSpec sentence_task_classifier;
  ClassifierSpec label_classifier;
  ClassifierSpec span_classifier;
  ClassifierSpec tag_classifier;
  // The masked-token head: a dense layer, a norm, and then the word table with a bias for each token.
  std::string token_transform, token_norm, token_bias;
  std::optional<Activation> transform_activation;  // if it is not the layers'
  std::string tied_decoder;                        // under which files may store the word table and that bias again
  std::string pretraining_prefix;                  // of the masked-token head's tensors
};

struct ModelSpec {
  int64_t layer_count() const { return std::ssize(layers); }
  bool is_pre_norm() const { return norm_placement == NormPlacement::before_branch; }
  // What the feed-forward's first dense layer gives.
  int64_t widened_size() const { return (is_gated ? 2 : 1) * intermediate_size; }
  bool shares_weights_with_previous(int64_t layer) const {
    return layer > 0 && layers[layer].names.query == layers[layer - 1].names.query;
  }
  // The attention of the layers that have a window, which is the same in them all. Without any, it is the first
  // layer's.
  const AttentionSpec& local_attention() const {
    return std::ranges::min_element(layers, {}, [](const LayerSpec& layer) { return layer.attention.reach; })
        ->attention;
  }
  // For buffers that any layer may use.
  int64_t most_attention_heads() const {
    return std::ranges::max(layers, {}, [](const LayerSpec& layer) { return layer.attention.heads; }).attention.heads;
  }

  int64_t vocab_size = 0;
  int64_t hidden_size = 0;
  int64_t intermediate_size = 0;
  Activation activation = Activation::gelu_erf;
  bool is_gated = false;  // the feed-forward widens to twice intermediate_size, and one half gates the other
  NormPlacement norm_placement = NormPlacement::after_residual;
  double norm_epsilon = 0;
  BiasSpec biases;
  InitializerSpec initializer;
  std::string encoder_prefix;  // of every tensor but the heads'. A model saved without a head leaves it out
  EmbeddingSpec embeddings;
  std::vector<LayerSpec> layers;
  HeadLayout heads;
};

}  // namespace bert
