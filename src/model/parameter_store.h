// A model's weights and gradients on the device. They lie in flat buffers, and each layer gets views of its own part.
#pragma once

#include <map>
#include <string>

#include "backend/arena.h"
#include "model/model_config.h"
#include "model/parameter_table.h"

namespace bert {

struct Dense {
  Parameter weight;
  Parameter bias;  // absent if the layer has none
};

class ParameterStore {
 public:
  ParameterStore(Arena& arena, Backend& backend, const ModelDefinition& model);

  Backend& backend() const { return backend_; }
  const ModelDefinition& model() const { return model_; }
  const ModelSpec& spec() const { return model_.spec; }
  const ParameterTable& table() const { return table_; }
  const Parameter& flat() const { return flat_; }
  // For a phase that computes otherwise with the same tensors. No Model may be using this store.
  void redefine(const ModelDefinition& model);

  // With `fused` above 1, these two give that many neighbouring tensors as one, as the product for Q, K and V needs.
  Parameter get(const std::string& name, int64_t fused = 1) const;
  Dense dense(const std::string& prefix, int64_t fused = 1) const;
  // The word table with the rows of zeros that follow it. Tensor cores need the vocabulary's product to have a round
  // size.
  Parameter padded_word_table() const;
  // The two tensors are where its forward pass saves what its backward pass needs.
  LayerNorm layer_norm(const std::string& prefix, const Tensor& normalized, const Tensor& inverse_std) const;

  // Hugging Face's initialiser, into the master weights. A value depends only on the seed, the name and its index.
  void initialize(const ParameterEntry& entry, uint64_t seed) const;
  void initialize_all(uint64_t seed) const;

 private:
  Parameter bias_of(const std::string& prefix, int64_t fused = 1) const;
  Parameter view_of(const ParameterEntry& entry) const;

  Backend& backend_;
  ModelDefinition model_;
  ParameterTable table_;
  Parameter flat_;
  std::map<std::string, Tensor> packed_;  // by name, if the back end packs its weights
};

}  // namespace bert
