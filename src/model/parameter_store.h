#pragma once

#include <string>

#include "backend/arena.h"
#include "model/model_config.h"
#include "model/parameter_table.h"

namespace bert {

struct Dense {
  Parameter weight;
  Parameter bias;
};

// A model's weights and gradients, in flat buffers on the device.
class ParameterStore {
 public:
  ParameterStore(Arena& arena, Backend& backend, const ModelConfig& config);

  Backend& backend() const { return backend_; }
  const ModelConfig& config() const { return config_; }
  const ParameterTable& table() const { return table_; }
  const TensorNames& names() const { return table_.names(); }
  const Parameter& flat() const { return flat_; }

  // With `fused` above 1: that many neighbours from `name` on, as one tensor.
  Parameter get(const std::string& name, int64_t fused = 1) const;
  Dense dense(const std::string& prefix, int64_t fused = 1) const;
  // With the rows of zeros that follow it. Tensor cores need the vocabulary's product to have a round size.
  Parameter padded_word_table() const;
  // With room for what backward needs of `rows` rows.
  LayerNorm layer_norm(const std::string& prefix, const Tensor& normalized, const Tensor& inverse_std) const;

  // Hugging Face's initialiser, into the master weights. A value depends only on the seed, the name and its index.
  void initialize(const ParameterEntry& entry, uint64_t seed) const;
  void initialize_all(uint64_t seed) const;

 private:
  Parameter view_of(const ParameterEntry& entry) const;

  Backend& backend_;
  ModelConfig config_;
  ParameterTable table_;
  Parameter flat_;
};

}  // namespace bert
