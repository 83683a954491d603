#include "model/pretrained.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/json.h"

namespace bert {
namespace {

constexpr const char* kOutputBias = "cls.predictions.bias";

std::set<Path> weight_files(const Path& folder) {
  if (is_file(folder / "model.safetensors")) return {folder / "model.safetensors"};
  const Path index = folder / "model.safetensors.index.json";
  if (!is_file(index)) {
    const bool pickled = is_file(folder / "pytorch_model.bin") || is_file(folder / "pytorch_model.bin.index.json");
    reject("{} has no model.safetensors. {}", folder.string(),
           pickled
               ? "Its pytorch_model.bin is a pickle, which only Python can read: convert it once with transformers' "
                 "BertForPreTraining.from_pretrained(folder).save_pretrained(new_folder)"
               : "Give a checkpoint, or a folder written by save_pretrained");
  }
  std::set<Path> files;
  for (const auto& file : read_json_object(index).value("weight_map", nlohmann::json::object())) {
    if (file.is_string()) files.insert(folder / Path(file.get<std::string>()).filename());
  }
  return files;
}

// The table's name for a tensor that older libraries, NVIDIA's scripts or a bare BertModel named otherwise.
std::string canonical_name(std::string name) {
  const auto replace = [&](std::string_view from, std::string_view to) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  };
  for (const std::string_view wrapper : {"module.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) name.erase(0, wrapper.size());
  }
  if (name.starts_with("embeddings.") || name.starts_with("encoder.") || name.starts_with("pooler.")) {
    name.insert(0, "bert.");
  }
  replace("LayerNorm.gamma", "LayerNorm.weight");
  replace("LayerNorm.beta", "LayerNorm.bias");
  replace(".dense_act.", ".dense.");
  replace("cls.predictions.decoder.weight", ParameterTable::kWordTable);
  replace("cls.predictions.decoder.bias", kOutputBias);
  return name;
}

// Checks the shape, and reads the values without any vocabulary padding.
std::vector<float> read_parameter(const StoredTensor& stored, const ParameterEntry& entry, LoadReport& report) {
  std::vector<int64_t> shape = stored.shape;
  const bool by_token = entry.name == ParameterTable::kWordTable || entry.name == kOutputBias;
  if (by_token && !shape.empty() && is_padded_vocabulary(shape[0], entry.shape()[0])) {
    report.dropped_vocabulary_rows = shape[0] - entry.shape()[0];
    shape[0] = entry.shape()[0];
  }
  if (shape != entry.shape()) {
    reject("{}: {} has shape {}, but the model needs {}. Make config.json and the model keys match the weights",
           stored.file->path().string(), stored.name, stored.shape, entry.shape());
  }
  return stored.read(entry.size());
}

}  // namespace

LoadReport load_pretrained(const Path& folder, const ParameterStore& parameters, uint64_t seed) {
  const ParameterTable& table = parameters.table();
  LoadReport report;
  std::map<std::string, std::vector<StoredTensor>> copies;  // tied tensors may be stored under both names
  std::set<ModelPart> present = {ModelPart::encoder};
  for (const Path& file : weight_files(folder)) {
    for (const StoredTensor& stored : open_safetensors(file)) {
      const std::string name = canonical_name(stored.name);
      if (name == "bert.embeddings.position_ids" || name == "bert.embeddings.token_type_ids") continue;
      if (const ParameterEntry* entry = table.find(name)) {
        copies[name].push_back(stored);
        present.insert(entry->part);
      } else if (name.starts_with("bert.") || name.starts_with("cls.")) {
        reject("{}: the model has no place for {}. Make config.json and the model keys match the weights",
               file.string(), stored.name);
      } else {
        report.ignored.push_back(stored.name);
      }
    }
  }

  for (const ParameterEntry& entry : table.entries()) {
    if (!present.contains(entry.part)) {
      report.initialized.insert(entry.part);
      parameters.initialize(entry, seed);
      continue;
    }
    const std::vector<StoredTensor>& stored = copies[entry.name];
    if (stored.empty()) {
      reject("{} lacks the tensor {}. Only a whole head may be absent: save the model again from BertForPreTraining",
             folder.string(), entry.name);
    }
    const std::vector<float> values = read_parameter(stored[0], entry, report);
    for (size_t i = 1; i < stored.size(); ++i) {
      if (read_parameter(stored[i], entry, report) == values) continue;
      reject("{}: {} and {} differ, but they are one tensor here. Remove one of them", folder.string(), stored[0].name,
             stored[i].name);
    }
    parameters.backend().upload(entry.in(parameters.flat().master), values.data());
  }
  return report;
}

std::vector<TensorToSave> named_tensors(const ParameterTable& table, const Tensor& flat, const std::string& prefix) {
  std::vector<TensorToSave> tensors;
  for (const ParameterEntry& entry : table.entries()) {
    tensors.push_back({prefix + entry.name, entry.shape(), entry.in(flat)});
  }
  return tensors;
}

}  // namespace bert
