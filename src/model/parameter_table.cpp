#include "model/parameter_table.h"

#include <array>

#include "core/errors.h"

namespace bert {

using Role = ParameterEntry::Role;

const char* name_of(ModelPart part) {
  constexpr std::array kNames = {"encoder", "pooler", "MLM head", "NSP head (or SOP head)", "head for this task"};
  return kNames.at(static_cast<size_t>(part));
}

ParameterTable::ParameterTable(const ModelConfig& config) : names_(config) {
  using enum ModelPart;
  const int64_t width = config.embedding_width();
  add({names_.word_table}, Role::matrix, encoder, config.vocab_size, width);
  end_ = round_up(config.vocab_size, Classify::kLogitAlignment) * width;  // see ParameterStore::padded_word_table
  add({names_.position_table}, Role::matrix, encoder, config.max_position_embeddings, width);
  add({names_.type_table}, Role::matrix, encoder, config.type_vocab_size, width);
  add_norm(names_.embedding_norm, encoder, width);
  if (config.is_albert()) add_dense({names_.embedding_projection}, encoder, config.hidden_size, width);
  const int64_t distinct_layers = config.is_albert() ? 1 : config.num_hidden_layers;
  for (int64_t layer = 0; layer < distinct_layers; ++layer) add_layer(LayerNames(config, layer), config);
  add_heads(config);
}

void ParameterTable::add_layer(const LayerNames& names, const ModelConfig& config) {
  using enum ModelPart;
  const int64_t hidden = config.hidden_size;
  add_dense({names.query, names.key, names.value}, encoder, hidden, hidden);
  add_dense({names.attention_output}, encoder, hidden, hidden);
  add_norm(names.attention_norm, encoder, hidden);
  add_dense({names.intermediate}, encoder, config.intermediate_size, hidden);
  add_dense({names.output}, encoder, hidden, config.intermediate_size);
  add_norm(names.output_norm, encoder, hidden);
}

void ParameterTable::add_heads(const ModelConfig& config) {
  using enum ModelPart;
  const int64_t hidden = config.hidden_size;
  if (config.head.kind == HeadConfig::Kind::spans) return add_dense({names_.classifier}, task_head, 2, hidden);
  add_dense({names_.pooler}, pooler, hidden, hidden);
  if (config.head.kind == HeadConfig::Kind::classes) {
    return add_dense({names_.classifier}, task_head, std::ssize(config.head.labels), hidden);
  }
  add_dense({names_.classifier}, nsp_head, 2, hidden);
  add_dense({names_.token_transform}, mlm_head, config.embedding_width(), hidden);
  add_norm(names_.token_norm, mlm_head, config.embedding_width());
  add({names_.token_bias}, Role::bias, mlm_head, 1, config.vocab_size);
}

const ParameterEntry* ParameterTable::find(const std::string& name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &entries_[found->second];
}

const ParameterEntry& ParameterTable::at(const std::string& name) const {
  const ParameterEntry* entry = find(name);
  if (entry == nullptr) fail("the model has no parameter {}", name);
  return *entry;
}

int64_t ParameterTable::parameter_count() const {
  int64_t count = 0;
  for (const ParameterEntry& entry : entries_) count += entry.size();
  return count;
}

void ParameterTable::add(const std::vector<std::string>& names, Role role, ModelPart part, int64_t rows, int64_t cols) {
  end_ = flat_size();
  for (const std::string& name : names) {
    index_[name] = entries_.size();
    entries_.push_back({name, role, part, rows, cols, end_});
    end_ += rows * cols;
  }
}

void ParameterTable::add_dense(const std::vector<std::string>& prefixes, ModelPart part, int64_t outputs,
                               int64_t inputs) {
  std::vector<std::string> weights;
  std::vector<std::string> biases;
  for (const std::string& prefix : prefixes) {
    weights.push_back(prefix + ".weight");
    biases.push_back(prefix + ".bias");
  }
  add(weights, Role::matrix, part, outputs, inputs);
  add(biases, Role::bias, part, 1, outputs);
}

void ParameterTable::add_norm(const std::string& prefix, ModelPart part, int64_t width) {
  add({prefix + ".weight"}, Role::gain, part, 1, width);
  add({prefix + ".bias"}, Role::bias, part, 1, width);
}

}  // namespace bert
