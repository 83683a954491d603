// Where each of a model's tensors lies. The weights, the gradients and the optimizer's moments are flat buffers that
// share this one layout, so summing or updating all of them is one loop over one array. Only the weights have room for
// frozen tensors.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "model/model_definition.h"

namespace bert {

// A pretrained folder may lack any part but the encoder.
enum class ModelPart {
  encoder,
  pooler,
  mlm_head,
  nsp_head,
  transform,  // the MLM head's first layers, where a fine-tuning head starts with them
  task_head,
};
const char* name_of(ModelPart part);
// Whether the part reads only the sentence rows. A phase that has none gives it no gradient.
bool needs_sentence_rows(ModelPart part);

// Whether one of `freeze`'s patterns fits a tensor's whole name. They are the shell's, and * also matches dots.
bool name_matches(const std::string& pattern, const std::string& name);

struct ParameterEntry {
  enum class Role { matrix, bias, gain };

  std::string name;  // Hugging Face's
  Role role;
  ModelPart part;
  int64_t rows;  // 1 for a bias or gain
  int64_t cols;
  int64_t offset;  // in the flat weights
  bool is_trained = true;
  bool has_gradient = true;  // a frozen tensor has one too, which nothing reads, if it is fused with a trained one
  FrozenBefore frozen_before;

  int64_t size() const { return rows * cols; }
  bool decays() const { return role == Role::matrix; }
  std::vector<int64_t> shape() const { return role == Role::matrix ? std::vector{rows, cols} : std::vector{cols}; }
  int64_t gradient_offset() const { return offset - frozen_before.gradients; }
  Tensor in(const Tensor& weights) const { return weights.view(offset, rows, cols); }
  Tensor gradient_in(const Tensor& flat) const {
    return has_gradient ? flat.view(gradient_offset(), rows, cols) : Tensor();
  }
  Tensor moment_in(const Tensor& flat) const { return flat.view(offset - frozen_before.moments, rows, cols); }
};

// Entries follow the forward pass, so backward finishes the gradients from the end of the buffer to its start.
class ParameterTable {
 public:
  explicit ParameterTable(const ModelDefinition& model);

  // A head declares its tensors with these three. Several names are laid side by side with no gap, so that they also
  // form one tensor, as Q, K and V do.
  void add(const std::vector<std::string>& names, ParameterEntry::Role role, ModelPart part, int64_t rows,
           int64_t cols);
  void add_dense(const std::vector<std::string>& prefixes, ModelPart part, int64_t outputs, int64_t inputs,
                 bool has_bias = true);
  void add_norm(const std::string& prefix, ModelPart part, int64_t width, bool has_bias);

  const std::vector<ParameterEntry>& entries() const { return entries_; }
  const ParameterEntry* find(const std::string& name) const;
  const ParameterEntry& at(const std::string& name) const;
  bool has_part(ModelPart part) const;
  // With the gaps that keep each tensor aligned.
  int64_t flat_size() const { return round_up(end_, kAlignment); }
  int64_t gradient_size() const { return flat_size() - frozen_.gradients; }
  int64_t parameter_count() const;
  int64_t trained_count() const;
  // Whether the tensor is in the table, and backward finds its gradient.
  bool has_gradient(const std::string& name) const;
  // Backward ends with this stage. Stage 0 is the embeddings, layer i is stage i + 1, and the head follows.
  int64_t first_trained_stage() const { return first_trained_stage_; }

 private:
  static constexpr int64_t kAlignment = 128;  // elements: 256 bytes at 16 bits

  void add_embeddings(const ModelSpec& spec);
  void add_layer(const ModelSpec& spec, const LayerNames& names);
  void leave_out_frozen();

  std::vector<std::string> freeze_;
  std::vector<ParameterEntry> entries_;
  std::map<std::string, size_t> index_;
  int64_t end_ = 0;
  FrozenBefore frozen_;  // in all
  int64_t first_trained_stage_ = 0;
};

}  // namespace bert
