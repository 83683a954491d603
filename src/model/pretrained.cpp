#include "model/pretrained.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/json.h"
#include "model/heads/heads.h"

namespace bert {
namespace {

std::set<Path> weight_files(const Path& folder) {
  if (is_file(folder / "model.safetensors")) return {folder / "model.safetensors"};
  const Path index = folder / "model.safetensors.index.json";
  if (!is_file(index)) {
    const bool pickled = is_file(folder / "pytorch_model.bin") || is_file(folder / "pytorch_model.bin.index.json");
    reject("{} has no model.safetensors. {}", folder.string(),
           pickled
               ? "Its pytorch_model.bin is a pickle, which only Python can read: convert it once with transformers' "
                 "AutoModelForPreTraining.from_pretrained(folder).save_pretrained(new_folder)"
               : "Give a checkpoint, or a folder written by save_pretrained");
  }
  std::set<Path> files;
  for (const auto& file : read_json_object(index).value("weight_map", nlohmann::json::object())) {
    if (file.is_string()) files.insert(folder / Path(file.get<std::string>()).filename());
  }
  return files;
}

// The table's name for a tensor that older libraries, NVIDIA's scripts or a bare encoder named otherwise.
std::string canonical_name(std::string name, const ModelSpec& spec) {
  const auto replace = [&](std::string_view from, std::string_view to) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  };
  for (const std::string_view wrapper : {"module.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) name.erase(0, wrapper.size());
  }
  if (name.starts_with("embeddings.") || name.starts_with("encoder.") || name.starts_with("pooler.")) {
    name.insert(0, spec.encoder_prefix);
  }
  replace("LayerNorm.gamma", "LayerNorm.weight");
  replace("LayerNorm.beta", "LayerNorm.bias");
  replace(".dense_act.", ".dense.");
  replace(spec.heads.tied_decoder + ".weight", spec.embeddings.word_table);
  replace(spec.heads.tied_decoder + ".bias", spec.heads.token_bias);
  return name;
}

// Checks the shape, and reads the values without any vocabulary padding.
std::vector<float> read_parameter(const StoredTensor& stored, const ParameterEntry& entry, const ModelSpec& spec,
                                  LoadReport& report) {
  std::vector<int64_t> shape = stored.shape;
  const bool by_token = entry.name == spec.embeddings.word_table || entry.name == spec.heads.token_bias;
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

// Whether a tensor that the table lacks shows that the folder holds another model, and not just another head.
bool is_misfit(const std::string& name, const ModelDefinition& model) {
  const ModelSpec& spec = model.spec;
  if (name.starts_with(spec.encoder_prefix)) return !name.starts_with(spec.heads.pooler);
  return model.head->claims_tensor(spec, name);
}

struct Contents {
  std::map<std::string, std::vector<StoredTensor>> copies;  // tied tensors may be stored under both names
  std::set<ModelPart> parts = {ModelPart::encoder};
  std::vector<std::string> ignored;
};

Contents sort_tensors(const Path& folder, const ModelDefinition& model, const ParameterTable& table) {
  // Another set of labels needs a new classifier, even if it is as large.
  const std::vector<std::string> labels = model.head->labels();
  const bool has_our_classes = labels.empty() || stored_head(folder / "config.json")->labels() == labels;
  Contents contents;
  for (const StoredTensor& stored : stored_tensors(folder)) {
    const std::string name = canonical_name(stored.name, model.spec);
    if (name.ends_with("embeddings.position_ids") || name.ends_with("embeddings.token_type_ids")) continue;
    const ParameterEntry* entry = table.find(name);
    if (entry != nullptr && (entry->part != ModelPart::task_head || has_our_classes)) {
      contents.copies[name].push_back(stored);
      contents.parts.insert(entry->part);
    } else if (is_misfit(name, model)) {
      reject("{}: the model has no place for {}. Make config.json and the model keys match the weights",
             stored.file->path().string(), stored.name);
    } else {
      contents.ignored.push_back(stored.name);
    }
  }
  return contents;
}

}  // namespace

std::vector<StoredTensor> stored_tensors(const Path& folder) {
  std::vector<StoredTensor> all;
  for (const Path& file : weight_files(folder)) std::ranges::move(open_safetensors(file), std::back_inserter(all));
  return all;
}

std::set<ModelPart> stored_parts(const Path& folder, const ModelDefinition& model) {
  return sort_tensors(folder, model, ParameterTable(model)).parts;
}

LoadReport load_pretrained(const Path& folder, const ParameterStore& parameters, uint64_t seed) {
  const ParameterTable& table = parameters.table();
  auto [copies, present, ignored] = sort_tensors(folder, parameters.model(), table);
  LoadReport report{.ignored = std::move(ignored)};
  for (const ParameterEntry& entry : table.entries()) {
    if (!present.contains(entry.part)) {
      report.initialized.insert(entry.part);
      parameters.initialize(entry, seed);
      continue;
    }
    const std::vector<StoredTensor>& stored = copies[entry.name];
    if (stored.empty()) {
      reject("{} lacks the tensor {}. Only a whole head may be absent: save the model again with save_pretrained",
             folder.string(), entry.name);
    }
    const std::vector<float> values = read_parameter(stored[0], entry, parameters.spec(), report);
    for (size_t i = 1; i < stored.size(); ++i) {
      if (read_parameter(stored[i], entry, parameters.spec(), report) == values) continue;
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
