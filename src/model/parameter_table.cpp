#include "model/parameter_table.h"

#include <fnmatch.h>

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
    case ModelPart::transform:
      return "dense layer for the heads";
    case ModelPart::task_head:
      return "head for this task";
  }
  fail("a parameter belongs to no part of the model");
}

bool needs_sentence_rows(ModelPart part) { return part == ModelPart::pooler || part == ModelPart::nsp_head; }

bool name_matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

ParameterTable::ParameterTable(const ModelDefinition& model) : freeze_(model.freeze) {
  const ModelSpec& spec = model.spec;
  const auto end_stage = [&] {
    first_trained_stage_ += std::ranges::none_of(entries_, &ParameterEntry::is_trained) ? 1 : 0;
  };
  add_embeddings(spec);
  end_stage();
  for (int64_t layer = 0; layer < spec.layer_count(); ++layer) {
    if (!spec.shares_weights_with_previous(layer)) add_layer(spec, spec.layers[layer].names);
    end_stage();
  }
  model.head->declare_parameters(spec, *this);
  leave_out_frozen();
}

// Only whole multiples of kAlignment are left out, so a tensor is aligned alike in every buffer.
void ParameterTable::leave_out_frozen() {
  for (size_t i = 0; i < entries_.size(); ++i) {
    ParameterEntry& entry = entries_[i];
    entry.frozen_before = frozen_;
    const int64_t end = i + 1 < entries_.size() ? entries_[i + 1].offset : flat_size();
    const int64_t room = (end - entry.offset) / kAlignment * kAlignment;
    if (!entry.has_gradient) frozen_.gradients += room;
    if (!entry.is_trained) frozen_.moments += room;
  }
}

void ParameterTable::add_embeddings(const ModelSpec& spec) {
  using enum ModelPart;
  const EmbeddingSpec& embeddings = spec.embeddings;
  const int64_t width = embeddings.width;
  add({embeddings.word_table}, Role::matrix, encoder, spec.vocab_size, width);
  end_ = round_up(spec.vocab_size, Classify::kLogitAlignment) * width;  // see ParameterStore::padded_word_table
  if (!embeddings.position_table.empty()) {
    add({embeddings.position_table}, Role::matrix, encoder, embeddings.position_rows, width);
  }
  if (embeddings.type_rows > 0) add({embeddings.type_table}, Role::matrix, encoder, embeddings.type_rows, width);
  add_norm(embeddings.norm, encoder, width, spec.biases.norm);
  if (!embeddings.projection.empty()) add_dense({embeddings.projection}, encoder, spec.hidden_size, width);
}

void ParameterTable::add_layer(const ModelSpec& spec, const LayerNames& names) {
  using enum ModelPart;
  const int64_t hidden = spec.hidden_size;
  const BiasSpec& biases = spec.biases;
  if (names.has_one_qkv()) {
    add_dense({names.query}, encoder, 3 * hidden, hidden, biases.attention);
  } else {
    add_dense({names.query, names.key, names.value}, encoder, hidden, hidden, biases.attention);
  }
  add_dense({names.attention_output}, encoder, hidden, hidden, biases.attention);
  add_norm(names.attention_norm, encoder, hidden, biases.norm);
  add_dense({names.intermediate}, encoder, spec.widened_size(), hidden, biases.feed_forward);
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

int64_t ParameterTable::trained_count() const {
  int64_t count = 0;
  for (const ParameterEntry& entry : entries_) count += entry.is_trained ? entry.size() : 0;
  return count;
}

bool ParameterTable::has_gradient(const std::string& name) const {
  const ParameterEntry* entry = find(name);
  return entry != nullptr && entry->has_gradient;
}

void ParameterTable::add(const std::vector<std::string>& names, Role role, ModelPart part, int64_t rows, int64_t cols) {
  const auto is_trained = [&](const std::string& name) {
    return std::ranges::none_of(freeze_, [&](const std::string& pattern) { return name_matches(pattern, name); });
  };
  const bool has_gradient = std::ranges::any_of(names, is_trained);
  end_ = flat_size();
  for (const std::string& name : names) {
    index_[name] = entries_.size();
    entries_.push_back({name, role, part, rows, cols, end_, is_trained(name), has_gradient});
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
