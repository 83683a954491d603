// Reads a model's weights from a folder in Hugging Face's format, and names them for writing one.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "model/parameter_store.h"
#include "model/safetensors.h"

namespace bert {

struct LoadReport {
  std::set<ModelPart> initialized;   // absent from the folder
  std::vector<std::string> ignored;  // tensors of other tasks' heads
  int64_t dropped_vocabulary_rows = 0;
};

std::vector<StoredTensor> stored_tensors(const Path& folder);
// Those of this model's parts that the folder has weights for.
std::set<ModelPart> stored_parts(const Path& folder, const ModelDefinition& model);

// Fills the master weights. Only whole heads may be absent, and those are initialised from `seed`.
LoadReport load_pretrained(const Path& folder, const ParameterStore& parameters, uint64_t seed);
// Reads the weights and keeps none. It refuses whatever load_pretrained would.
void check_pretrained(const Path& folder, const ModelDefinition& model);

// One named view per parameter of a flat buffer, such as the weights or a moment.
std::vector<TensorToSave> named_tensors(const ParameterTable& table, const Tensor& flat,
                                        const std::string& prefix = "");

}  // namespace bert
