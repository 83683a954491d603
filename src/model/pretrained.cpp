#include "model/pretrained.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "core/json.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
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

// Hugging Face's bare encoders may have a pooler, even in a family whose heads do not use it.
std::string bare_pooler_prefix(const ModelSpec& spec) { return spec.encoder_prefix + "pooler."; }

// The table's name for a tensor that older libraries, NVIDIA's scripts or a bare encoder named otherwise.
std::string canonical_name(std::string name, const ModelSpec& spec) {
  const auto replace = [&](std::string_view from, std::string_view to) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  };
  for (const std::string_view wrapper : {"module.", "_orig_mod."}) {
    if (name.starts_with(wrapper)) name.erase(0, wrapper.size());
  }
  const std::string outermost = spec.encoder_prefix + name.substr(0, name.find('.')) + ".";
  const std::array of_encoder = {spec.embeddings.word_table, spec.layers.front().names.query,
                                 spec.layers.back().names.output_norm + ".", bare_pooler_prefix(spec)};
  if (std::ranges::any_of(of_encoder, [&](const std::string& known) { return known.starts_with(outermost); })) {
    name.insert(0, spec.encoder_prefix);
  }
  replace("LayerNorm.gamma", "LayerNorm.weight");
  replace("LayerNorm.beta", "LayerNorm.bias");
  replace(".dense_act.", ".dense.");
  replace(spec.heads.tied_decoder + ".weight", spec.embeddings.word_table);
  replace(spec.heads.tied_decoder + ".bias", spec.heads.token_bias);
  return name;
}

bool has_row_for_each_token(const ParameterEntry& entry, const ModelSpec& spec) {
  return entry.name == spec.embeddings.word_table || entry.name == spec.heads.token_bias;
}

// Checks the shape, and reads the values without any vocabulary padding. New tokens get theirs.
std::vector<float> read_parameter(const StoredTensor& stored, const ParameterEntry& entry, const ModelSpec& spec,
                                  const NewTokens& new_tokens, LoadReport& report) {
  const std::vector<int64_t> wanted = shape_before(new_tokens, entry, spec);
  std::vector<int64_t> shape = stored.shape;
  const bool by_token = has_row_for_each_token(entry, spec);
  if (by_token && !shape.empty() && is_padded_vocabulary(shape[0], wanted[0])) {
    report.dropped_vocabulary_rows = shape[0] - wanted[0];
    shape[0] = wanted[0];
  }
  if (shape != wanted) {
    reject("{}: {} has shape {}, but the model needs {}. Make config.json and the model keys match the weights",
           stored.file->path().string(), stored.name, stored.shape, wanted);
  }
  if (!by_token) return stored.read(entry.size());
  const int64_t width = entry.size() / spec.vocab_size;
  std::vector<float> values = stored.read(wanted[0] * width);
  values.resize(entry.size());
  new_tokens.fill(values, width);
  return values;
}

bool is_all_zeros(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return value == 0; });
}

// The values of a parameter from its stored copies, which must agree. Some published models are an exception: they have
// the MLM head's bias under both its names, and one copy was never trained.
std::vector<float> read_copies(const Path& folder, const std::vector<StoredTensor>& copies, const ParameterEntry& entry,
                               const ModelSpec& spec, const NewTokens& new_tokens, LoadReport& report) {
  if (copies.empty()) {
    reject("{} lacks the tensor {}. Only a whole head may be absent: save the model again with save_pretrained",
           folder.string(), entry.name);
  }
  const StoredTensor* used = copies.data();
  std::vector<float> values = read_parameter(*used, entry, spec, new_tokens, report);
  for (const StoredTensor& copy : std::span(copies).subspan(1)) {
    std::vector<float> others = read_parameter(copy, entry, spec, new_tokens, report);
    if (others == values) continue;
    if (entry.name != spec.heads.token_bias || !(is_all_zeros(values) || is_all_zeros(others))) {
      reject("{}: {} and {} differ, but they are one tensor here. Remove one of them", folder.string(), used->name,
             copy.name);
    }
    const StoredTensor* untrained = &copy;
    if (is_all_zeros(values)) {
      std::swap(used, untrained);
      values = std::move(others);
    }
    log::warn("{}: {} is all zeros and was left out. The trained {} is used", folder.string(), untrained->name,
              used->name);
  }
  return values;
}

// Whether a tensor that the table lacks shows that the folder holds another model, and not just another head.
bool is_misfit(const std::string& name, const ModelDefinition& model) {
  const ModelSpec& spec = model.spec;
  if (name.starts_with(spec.encoder_prefix)) return !name.starts_with(bare_pooler_prefix(spec));
  return model.head->claims_tensor(spec, name);
}

struct Contents {
  std::map<std::string, std::vector<StoredTensor>> copies;  // tied tensors may be stored under both names
  std::set<ModelPart> parts = {ModelPart::encoder};
  std::vector<std::string> ignored;
};

// Whether the folder's tensors under the names of our task's head are that head's.
bool has_our_task_head(const Path& folder, const ModelDefinition& model) {
  const ModelSpec& spec = model.spec;
  // Another set of labels needs a new classifier, even if it is as large.
  const std::vector<std::string> labels = model.head->labels();
  if (!labels.empty()) return stored_labels(folder, model.head->class_suffix(spec).c_str()) == labels;
  return spec.heads.span_classifier.name != spec.heads.label_classifier.name ||
         stored_head(folder / "config.json")->class_suffix(spec) == model.head->class_suffix(spec);
}

// A fine-tuned model may have the MLM head's first layers. They have been trained for its task since, and are no MLM
// head.
void leave_out_partial_mlm_head(const ModelSpec& spec, const ParameterTable& table, Contents& contents) {
  const std::string& bias = spec.heads.token_bias;
  if (!spec.heads.tasks_share_transform || table.find(bias) == nullptr || contents.copies.contains(bias)) return;
  contents.parts.erase(ModelPart::mlm_head);
  for (const auto& [name, copies] : contents.copies) {
    if (table.at(name).part == ModelPart::mlm_head) contents.ignored.push_back(copies.front().name);
  }
}

Contents sort_tensors(const Path& folder, const ModelDefinition& model, const ParameterTable& table) {
  const bool has_our_classes = has_our_task_head(folder, model);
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
  leave_out_partial_mlm_head(model.spec, table, contents);
  return contents;
}

// A classifier for labels that may all hold has the same shape as one that chooses among them.
void warn_of_other_problem(const Path& folder, const Head& head) {
  const nlohmann::json stored = read_json_object(folder / "config.json").value("problem_type", nlohmann::json());
  if (head.problem_type().empty() || !stored.is_string() || stored == head.problem_type()) return;
  log::warn(
      "{} has the problem_type {}, but its classifier is used here for {}. Score it with transformers, or train it "
      "for this task",
      folder.string(), printable(stored.get<std::string>()), head.problem_type());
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

LoadReport load_pretrained(const Path& folder, const ParameterStore& parameters, uint64_t seed,
                           const NewTokens& new_tokens) {
  const ParameterTable& table = parameters.table();
  auto [copies, present, ignored] = sort_tensors(folder, parameters.model(), table);
  if (present.contains(ModelPart::task_head)) warn_of_other_problem(folder, *parameters.model().head);
  LoadReport report{.ignored = std::move(ignored)};
  for (const ParameterEntry& entry : table.entries()) {
    if (!present.contains(entry.part)) {
      report.initialized.insert(entry.part);
      parameters.initialize(entry, seed);
      continue;
    }
    const std::vector<float> values =
        read_copies(folder, copies[entry.name], entry, parameters.spec(), new_tokens, report);
    parameters.backend().upload(entry.in(parameters.flat().master), values.data());
  }
  return report;
}

void check_pretrained(const Path& folder, const ModelDefinition& model, const NewTokens& new_tokens) {
  const ParameterTable table(model);
  Contents contents = sort_tensors(folder, model, table);
  LoadReport unused;
  for (const ParameterEntry& entry : table.entries()) {
    if (contents.parts.contains(entry.part))
      read_copies(folder, contents.copies[entry.name], entry, model.spec, new_tokens, unused);
    progress::tick();
  }
}

std::vector<int64_t> shape_before(const NewTokens& new_tokens, const ParameterEntry& entry, const ModelSpec& spec) {
  std::vector<int64_t> shape = entry.shape();
  if (!new_tokens.empty() && has_row_for_each_token(entry, spec)) shape[0] = std::min(shape[0], new_tokens.stored_rows);
  return shape;
}

std::vector<TensorToSave> named_tensors(const ParameterTable& table, const Tensor& weights) {
  std::vector<TensorToSave> tensors;
  for (const ParameterEntry& entry : table.entries()) {
    tensors.push_back({entry.name, entry.shape(), entry.in(weights)});
  }
  return tensors;
}

}  // namespace bert
