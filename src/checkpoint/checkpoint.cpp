#include "checkpoint/checkpoint.h"

#include <algorithm>

#include "checkpoint/retention.h"
#include "core/folders.h"
#include "core/json.h"
#include "core/log.h"
#include "core/text.h"
#include "device/tuning/record.h"
#include "model/pretrained.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMomentsFile = "optimizer.safetensors";

std::vector<TensorToSave> named_moments(const CheckpointTensors& values) {
  std::vector<TensorToSave> moments = named_tensors(values.parameters->table(), values.first_moment, "exp_avg.");
  std::ranges::move(named_tensors(values.parameters->table(), values.second_moment, "exp_avg_sq."),
                    std::back_inserter(moments));
  return moments;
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
  // Tokenizer files get no checksum: a resume does not read them, and people edit them before publishing.
  if (config.tokenizer) {
    for (const auto& [name, text] : config.tokenizer->contents) write_text(folder / name, text);
  }
  return {{"config.json", write_text(folder / "config.json", json_document(values.parameters->model().config_file()))},
          {kWeightsFile, save_safetensors(folder / kWeightsFile, values.device,
                                          named_tensors(values.parameters->table(), values.weights))}};
}

// Calls write(aside) and then publish(aside), which moves the files to their place. A failure leaves nothing behind.
void write_folder(const Path& path, const std::function<void(const Path&)>& write,
                  const std::function<void(const Path&)>& publish) {
  Path aside;
  try {
    // From the start each time: after a failed sync, nothing that was written can be trusted.
    with_retries([&] {
      aside = clear_aside_path(path);
      fs::create_directories(aside);
      write(aside);
      sync_folder(aside);
    });
    publish(aside);
  } catch (const std::exception&) {
    if (!aside.empty()) discard(aside);
    throw;
  }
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

}  // namespace

CheckpointTensors CheckpointTensors::of(const Replica& replica) {
  const ParameterStore& parameters = replica.parameters;
  return {&parameters, device_of(parameters), parameters.flat().master, replica.optimizer.first_moment(),
          replica.optimizer.second_moment()};
}

Path save_checkpoint(const Config& config, const CheckpointTensors& values, const TrainerState& state,
                     const std::string& tuning, int64_t keep) {
  Path path = checkpoint_path(config.output_dir, state.phase, state.step);
  const auto write = [&](const Path& folder) {
    TrainerState sealed = state;
    sealed.checksums = write_model(folder, config, values);
    sealed.checksums[kMomentsFile] = save_safetensors(folder / kMomentsFile, values.device, named_moments(values));
    // It gets no checksum: without it a resume only loses its last bits.
    if (!tuning.empty()) write_text(folder / TuningRecord::kFileName, tuning);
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

void load_weights(const Path& folder, const Config& config, const Replica& replica) {
  config.model.require_shape_of(folder);
  const LoadReport report = load_pretrained(folder, replica.parameters, config.seed);
  for (const ModelPart part : report.initialized) {
    // Fine-tuning is expected to start a new head.
    log::write(part == ModelPart::task_head ? log::Level::info : log::Level::warning,
               fmt::format("{} has no {}: it was initialised at random", folder.string(), name_of(part)));
  }
  if (!report.ignored.empty()) log::info("left out another task's tensors: {}", join(report.ignored, ", "));
  if (report.dropped_vocabulary_rows > 0) {
    log::info("left out {} rows that only pad the vocabulary", report.dropped_vocabulary_rows);
  }
}

bool has_moments(const Path& folder) { return is_file(folder / kMomentsFile); }

void load_moments(const Path& checkpoint, const Replica& replica) {
  const std::vector<StoredTensor> stored = open_safetensors(checkpoint / kMomentsFile);
  for (const TensorToSave& wanted : named_moments(CheckpointTensors::of(replica))) {
    const auto found = std::ranges::find(stored, wanted.name, &StoredTensor::name);
    if (found == stored.end() || found->shape != wanted.shape) {
      reject("{} has no {} of this model's shape. Start a new output_dir, with init_from set to this checkpoint",
             (checkpoint / kMomentsFile).string(), wanted.name);
    }
    replica.parameters.backend().upload(wanted.values, found->read(wanted.values.size()).data());
  }
}

}  // namespace bert
