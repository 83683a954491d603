#include "model/parameter_table.h"

#include <array>

#include "core/errors.h"

namespace bert {

using Role = ParameterEntry::Role;

const char* name_of(ModelPart part) {
  constexpr std::array kNames = {"encoder", "pooler (bert.pooler)", "MLM head (cls.predictions)",
                                 "NSP head (cls.seq_relationship)"};
  return kNames.at(static_cast<size_t>(part));
}

std::string ParameterTable::layer_prefix(int64_t layer) { return fmt::format("bert.encoder.layer.{}.", layer); }

ParameterTable::ParameterTable(const ModelConfig& config) {
  using enum ModelPart;
  const int64_t hidden = config.hidden_size;
  add({kWordTable}, Role::matrix, encoder, config.vocab_size, hidden);
  end_ = round_up(config.vocab_size, Classify::kLogitAlignment) * hidden;  // see ParameterStore::padded_word_table
  add({"bert.embeddings.position_embeddings.weight"}, Role::matrix, encoder, config.max_position_embeddings, hidden);
  add({"bert.embeddings.token_type_embeddings.weight"}, Role::matrix, encoder, config.type_vocab_size, hidden);
  add_norm("bert.embeddings.LayerNorm", encoder, hidden);
  for (int64_t layer = 0; layer < config.num_hidden_layers; ++layer) {
    const std::string prefix = layer_prefix(layer);
    const std::string self = prefix + "attention.self.";
    add_dense({self + "query", self + "key", self + "value"}, encoder, hidden, hidden);
    add_dense({prefix + "attention.output.dense"}, encoder, hidden, hidden);
    add_norm(prefix + "attention.output.LayerNorm", encoder, hidden);
    add_dense({prefix + "intermediate.dense"}, encoder, config.intermediate_size, hidden);
    add_dense({prefix + "output.dense"}, encoder, hidden, config.intermediate_size);
    add_norm(prefix + "output.LayerNorm", encoder, hidden);
  }
  add_dense({"bert.pooler.dense"}, pooler, hidden, hidden);
  add_dense({"cls.seq_relationship"}, nsp_head, 2, hidden);
  add_dense({"cls.predictions.transform.dense"}, mlm_head, hidden, hidden);
  add_norm("cls.predictions.transform.LayerNorm", mlm_head, hidden);
  add({"cls.predictions.bias"}, Role::bias, mlm_head, 1, config.vocab_size);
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
