#include "model/parameter_table.h"

#include <algorithm>
#include "core/errors.h"

namespace bert {

using Role = ParameterEntry::Role;

const char* name_of(ModelPart part) {
  switch (part) {
    case ModelPart::encoder:
      return "encoder";
    case ModelPart::pooler:
      return "pooler";
    case ModelPart::mlm_head:
      return "MLM head";
    case ModelPart::nsp_head:
      return "NSP head (or SOP head)";
    case ModelPart::task_head:
      return "head for this task";
  }
  fail("a parameter belongs to no part of the model");
}

bool needs_sentence_rows(ModelPart part) { return part == ModelPart::pooler || part == ModelPart::nsp_head; }

ParameterTable::ParameterTable(const ModelDefinition& model) {
  const ModelSpec& spec = model.spec;
  add_embeddings(spec);
  for (int64_t layer = 0; layer < spec.layer_count(); ++layer) {
    if (!spec.shares_weights_with_previous(layer)) add_layer(spec, spec.layers[layer].names);
  }
  model.head->declare_parameters(spec, *this);
}

void ParameterTable::add_embeddings(const ModelSpec& spec) {
  using enum ModelPart;
  const EmbeddingSpec& embeddings = spec.embeddings;
  const int64_t width = embeddings.width;
  add({embeddings.word_table}, Role::matrix, encoder, spec.vocab_size, width);
  end_ = round_up(spec.vocab_size, Classify::kLogitAlignment) * width;  // see ParameterStore::padded_word_table
  add({embeddings.position_table}, Role::matrix, encoder, embeddings.position_rows, width);
  add({embeddings.type_table}, Role::matrix, encoder, embeddings.type_rows, width);
  add_norm(embeddings.norm, encoder, width, spec.biases.norm);
  if (!embeddings.projection.empty()) add_dense({embeddings.projection}, encoder, spec.hidden_size, width);
}

void ParameterTable::add_layer(const ModelSpec& spec, const LayerNames& names) {
  using enum ModelPart;
  const int64_t hidden = spec.hidden_size;
  const BiasSpec& biases = spec.biases;
  add_dense({names.query, names.key, names.value}, encoder, hidden, hidden, biases.attention);
  add_dense({names.attention_output}, encoder, hidden, hidden, biases.attention);
  add_norm(names.attention_norm, encoder, hidden, biases.norm);
  add_dense({names.intermediate}, encoder, spec.intermediate_size, hidden, biases.feed_forward);
  add_dense({names.output}, encoder, hidden, spec.intermediate_size, biases.feed_forward);
  add_norm(names.output_norm, encoder, hidden, biases.norm);
}

bool ParameterTable::has_part(ModelPart part) const {
  return std::ranges::count(entries_, part, &ParameterEntry::part) > 0;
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
                               int64_t inputs, bool has_bias) {
  std::vector<std::string> weights;
  std::vector<std::string> biases;
  for (const std::string& prefix : prefixes) {
    weights.push_back(prefix + ".weight");
    biases.push_back(prefix + ".bias");
  }
  add(weights, Role::matrix, part, outputs, inputs);
  if (has_bias) add(biases, Role::bias, part, 1, outputs);
}

void ParameterTable::add_norm(const std::string& prefix, ModelPart part, int64_t width, bool has_bias) {
  add({prefix + ".weight"}, Role::gain, part, 1, width);
  if (has_bias) add({prefix + ".bias"}, Role::bias, part, 1, width);
}

}  // namespace bert
