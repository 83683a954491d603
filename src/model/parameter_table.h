#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "model/tensor_names.h"

namespace bert {

// A pretrained folder may lack any part but the encoder.
enum class ModelPart { encoder, pooler, mlm_head, nsp_head, task_head };
const char* name_of(ModelPart part);

struct ParameterEntry {
  enum class Role { matrix, bias, gain };

  std::string name;  // Hugging Face's
  Role role;
  ModelPart part;
  int64_t rows;  // 1 for a bias or gain
  int64_t cols;
  int64_t offset;  // in the flat buffers

  int64_t size() const { return rows * cols; }
  bool decays() const { return role == Role::matrix; }
  std::vector<int64_t> shape() const { return role == Role::matrix ? std::vector{rows, cols} : std::vector{cols}; }
  Tensor in(const Tensor& flat) const { return flat.view(offset, rows, cols); }
};

// Where each tensor lies in the flat buffers of weights, gradients and moments. Entries follow the forward pass, so
// backward finishes the gradients from the end of the buffer to its start.
class ParameterTable {
 public:
  explicit ParameterTable(const ModelConfig& config);

  const TensorNames& names() const { return names_; }
  const std::vector<ParameterEntry>& entries() const { return entries_; }
  const ParameterEntry* find(const std::string& name) const;
  const ParameterEntry& at(const std::string& name) const;
  int64_t flat_size() const { return round_up(end_, kAlignment); }
  int64_t parameter_count() const;

 private:
  static constexpr int64_t kAlignment = 128;  // elements: 256 bytes at 16 bits

  void add_layer(const LayerNames& names, const ModelConfig& config);
  void add_heads(const ModelConfig& config);
  // Several names are laid side by side with no gap, so that they also form one tensor.
  void add(const std::vector<std::string>& names, ParameterEntry::Role role, ModelPart part, int64_t rows,
           int64_t cols);
  void add_dense(const std::vector<std::string>& prefixes, ModelPart part, int64_t outputs, int64_t inputs);
  void add_norm(const std::string& prefix, ModelPart part, int64_t width);

  TensorNames names_;
  std::vector<ParameterEntry> entries_;
  std::map<std::string, size_t> index_;
  int64_t end_ = 0;
};

}  // namespace bert
