#include "checkpoint/checkpoint.h"

#include <algorithm>

#include "checkpoint/choice.h"
#include "checkpoint/retention.h"
#include "core/folders.h"
#include "core/json.h"
#include "core/log.h"
#include "core/text.h"
#include "model/pretrained.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMomentsFile = "optimizer.safetensors";

struct Moment {
  std::string name;
  const ParameterEntry* parameter;
  Tensor values;
};

std::vector<Moment> moments_in(const CheckpointTensors& values) {
  std::vector<Moment> moments;
  for (const auto& [prefix, flat] :
       {std::pair{"exp_avg.", values.first_moment}, {"exp_avg_sq.", values.second_moment}}) {
    for (const ParameterEntry& entry : values.parameters->table().entries()) {
      if (entry.is_trained) moments.push_back({prefix + entry.name, &entry, entry.moment_in(flat)});
    }
  }
  return moments;
}

std::vector<TensorToSave> named_moments(const CheckpointTensors& values) {
  std::vector<TensorToSave> tensors;
  for (const Moment& moment : moments_in(values))
    tensors.push_back({moment.name, moment.parameter->shape(), moment.values});
  return tensors;
}

std::string write_text(const Path& path, const std::string& text) {
  OutputFile file(path);
  file.write(text);
  return file.finish();
}

Backend* device_of(const ParameterStore& parameters) {
  return parameters.backend().traits().is_host ? nullptr : &parameters.backend();
}

// What from_pretrained reads. Returns checksums by file name.
std::map<std::string, std::string> write_model(const Path& folder, const Config& config,
                                               const CheckpointTensors& values) {
  // Tokenizer and module files get no checksum: a resume does not need them, and people edit them before publishing.
  if (config.tokenizer) {
    for (const auto& [name, text] : config.tokenizer->contents) write_text(folder / name, text);
  }
  for (const auto& [name, content] : config.module_files) {
    const Path path = folder / name;
    fs::create_directories(path.parent_path());
    write_text(path, content);
    for (Path inner = Path(name).parent_path(); !inner.empty(); inner = inner.parent_path())
      sync_folder(folder / inner);
  }
  return {{"config.json", write_text(folder / "config.json", json_document(values.parameters->model().config_file()))},
          {kWeightsFile, save_safetensors(folder / kWeightsFile, values.device,
                                          named_tensors(values.parameters->table(), values.weights))}};
}

// Only a folder that start-up passed over can be in the way. It is kept, in case it can be rescued.
void move_out_of_the_way(const Path& path) {
  if (!is_present(path)) return;
  const char* kind = find_damage(path) ? "damaged" : "misplaced";
  for (int copy = 1;; ++copy) {
    const Path kept = path.parent_path() / fmt::format("{}-{}-{}", kind, copy, path.filename().string());
    if (is_present(kept)) continue;
    move_path(path, kept);
    return log::warn("{} was in the way of a new checkpoint, and is now {}", path.string(), kept.string());
  }
}

void tell_of_new_parts(const std::set<ModelPart>& parts, const Path& folder, const ParameterStore& parameters) {
  const std::vector<ParameterEntry>& entries = parameters.table().entries();
  for (const ModelPart part : parts) {
    // Fine-tuning is expected to start a new head, and in some families the pooler belongs to that.
    const bool is_expected =
        part == ModelPart::task_head || (part == ModelPart::pooler && !parameters.spec().heads.has_sentence_task());
    log::write(is_expected ? log::Level::info : log::Level::warning,
               fmt::format("{} has no {}: it was initialised at random", folder.string(), name_of(part)));
    const auto frozen = std::ranges::find_if(entries, [&](const ParameterEntry& entry) {
      return entry.part == part && !entry.is_trained && entry.role == ParameterEntry::Role::matrix;
    });
    if (frozen != entries.end()) log::warn("freeze matches {}, which will therefore stay random", frozen->name);
  }
}

}  // namespace

CheckpointTensors CheckpointTensors::of(const Replica& replica) {
  const ParameterStore& parameters = replica.parameters;
  return {&parameters, device_of(parameters), parameters.flat().master, replica.optimizer.first_moment(),
          replica.optimizer.second_moment()};
}

Path save_checkpoint(const Config& config, const CheckpointTensors& values, const TrainerState& state,
                     const CheckpointNotes& notes, int64_t keep) {
  Path path = checkpoint_path(config.output_dir, state.phase, state.step);
  const auto write = [&](const Path& folder) {
    TrainerState sealed = state;
    sealed.checksums = write_model(folder, config, values);
    sealed.checksums[kMomentsFile] = save_safetensors(folder / kMomentsFile, values.device, named_moments(values));
    for (const auto& [name, text] : notes) write_text(folder / name, text);
    if (config.checkpoint.keeps_for_good(state.step)) write_text(folder / kKeepFile, "");
    write_text(folder / TrainerState::kFileName, sealed.to_json());
  };
  write_folder(path, write, [&](const Path& aside) {
    move_out_of_the_way(path);
    move_path(aside, path);
  });
  with_retries([&] {
    // The phase's folder and its parent may be new too.
    for (const Path& folder : {path.parent_path(), path.parent_path().parent_path(), config.output_dir})
      sync_folder(folder);
  });
  link_latest_and_best(config.output_dir, {state.phase, state.step});
  try {
    prune_checkpoints(config, state.phase, state.step, keep);
  } catch (const Error& error) {
    log::warn("older checkpoints stay until the next save ({})", error.what());
  }
  return path;
}

void export_model(const Path& folder, const Config& config, const ParameterStore& parameters,
                  const std::function<void(const Path&)>& publish) {
  const CheckpointTensors values{&parameters, device_of(parameters), parameters.flat().master};
  write_folder(
      folder, [&](const Path& aside) { write_model(aside, config, values); }, publish);
}

void load_weights(const StartingWeights& start, const Config& config, const Replica& replica) {
  const ParameterStore& parameters = replica.parameters;
  const LoadReport report = load_pretrained(start.folder, parameters, config.seed, start.new_tokens);
  tell_of_new_parts(report.initialized, start.folder, parameters);
  if (const std::string& words = parameters.spec().embeddings.word_table;
      !start.new_tokens.empty() && !parameters.table().at(words).is_trained) {
    log::warn("freeze matches {}, so the new tokens' rows will not be learned", words);
  }
  if (!report.ignored.empty()) log::info("left out another task's tensors: {}", join(report.ignored, ", "));
  if (report.dropped_vocabulary_rows > 0) {
    log::info("left out {} rows that only pad the vocabulary", report.dropped_vocabulary_rows);
  }
}

bool has_moments(const Path& folder) { return is_file(folder / kMomentsFile); }

void load_moments(const StartingWeights& start, const Replica& replica) {
  const Path path = start.folder / kMomentsFile;
  const std::vector<StoredTensor> stored = open_safetensors(path);
  const std::vector<StoredTensor> weights = stored_tensors(start.folder);
  std::set<std::string> thawed;
  for (const auto& [name, parameter, values] : moments_in(CheckpointTensors::of(replica))) {
    const auto found = std::ranges::find(stored, name, &StoredTensor::name);
    if (found == stored.end() && std::ranges::count(weights, parameter->name, &StoredTensor::name) > 0) {
      thawed.insert(parameter->name);
      continue;
    }
    const std::vector<int64_t> shape = shape_before(start.new_tokens, *parameter, replica.parameters.spec());
    if (found == stored.end() || found->shape != shape) {
      reject("{} has no {} of this model's shape. Start a new output_dir, with init_from set to this checkpoint",
             path.string(), name);
    }
    const int64_t count = values.size() / parameter->shape()[0] * shape[0];
    replica.parameters.backend().upload(values.view(0, count, 1), found->read(count).data());
  }
  if (thawed.empty()) return;
  log::warn("{} has no moments of {}, such as {}, which were frozen then: they start at 0", start.folder.string(),
            counted(std::ssize(thawed), "tensor"), *thawed.begin());
}

}  // namespace bert
