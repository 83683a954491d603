#include "tasks/model_export.h"

#include <algorithm>

#include "checkpoint/choice.h"
#include "checkpoint/run_record.h"
#include "config/resolved_config.h"
#include "core/encoding.h"
#include "core/folders.h"
#include "core/log.h"
#include "core/text.h"
#include "model/family.h"
#include "model/pretrained.h"
#include "tasks/model_card.h"
#include "tokenizer/tokenizer_settings.h"

namespace bert {
namespace {

struct ExportChoice {
  Path checkpoint;
  std::optional<Path> latest;  // of the run, if the user left the choice to it
};

ExportChoice checkpoint_to_export(const ExportRequest& request) {
  const std::string source = request.source.string();
  if (is_file(request.source / TrainerState::kFileName)) {
    if (request.takes_best)
      reject(
          "--best chooses among a run's checkpoints, and {} is one checkpoint. Give the run's output_dir, or leave "
          "--best out",
          source);
    return {std::filesystem::canonical(request.source)};  // a run that goes on moves its links
  }
  const NotableCheckpoints notable = source.empty() ? NotableCheckpoints() : NotableCheckpoints::of(request.source);
  if (!notable.latest) {
    reject(
        "'{}' is neither a checkpoint nor a run that has one. Give a run's output_dir, or one of its global_step_K "
        "folders",
        source);
  }
  if (!request.takes_best) {
    // With best_by, a run's own model is its best.
    const bool is_ranked = notable.best && TrainerState::read(*notable.latest).ranking.is_set();
    return {is_ranked ? *notable.best : *notable.latest, notable.latest};
  }
  if (!notable.best) {
    reject(
        "{} has no best checkpoint, since none has a held-out MLM loss or a score for best_by. Leave --best out, or "
        "name a checkpoint",
        source);
  }
  return {*notable.best};
}

// The last phase's steps are not all there are, so a run that stands between two phases is unfinished too.
void warn_of_unfinished_run(const Path& run, const Path& latest) {
  const TrainerState state = TrainerState::read(latest);
  const Json config = RunRecord::read(latest).value_or(RunRecord()).last_config();
  if (state.step >= state.phase_steps && phase_in(config, state.phase + 1).empty()) return;
  log::warn("{} is not finished: its latest checkpoint is of phase {} step {}", run.string(), state.phase, state.step);
}

// transformers leaves in a tokenizer's settings where it once loaded the files from.
std::string without_local_paths(const std::string& settings, const Path& source) {
  nlohmann::json json = parse_json_object(settings, source);
  std::vector<std::string> local;
  for (const auto& [key, value] : json.items()) {
    if (key.ends_with("_file") || key.ends_with("name_or_path") || key == "cache_dir") local.push_back(key);
  }
  for (const std::string& key : local) json.erase(key);
  return local.empty() ? settings : json.dump(2) + "\n";
}

// Early checkpoints do not tell transformers where to truncate, so the files are fitted to the model again.
std::optional<TokenizerFiles> tokenizer_to_export(const ExportRequest& request, const Path& checkpoint,
                                                  const TrainerState& state, const ModelConfig& model) {
  if (!request.tokenizer && !TokenizerFiles::exists_in(checkpoint)) {
    log::warn(
        "{} has no tokenizer, so the folder cannot be given text. To add the one that its shards were made with, pass "
        "--tokenizer PATH",
        checkpoint.string());
    return std::nullopt;
  }
  TokenizerFiles tokenizer = TokenizerFiles::load(request.tokenizer.value_or(checkpoint));
  if (request.tokenizer) {
    for (const std::string& warning : tokenizer.warnings) log::warn("{}", warning);
    const auto trained = state.recipe.find("tokenizer");
    if (trained != state.recipe.end() && trained->second != "none" && trained->second != tokenizer.fingerprint) {
      reject("{} is not the tokenizer that {} was trained with. Leave --tokenizer out", tokenizer.path.string(),
             checkpoint.string());
    }
    if (tokenizer.vocab_size > model.vocab_size) {
      reject("{} has {} tokens, and the weights have rows for {}. Give the tokenizer that the shards were made with",
             tokenizer.path.string(), tokenizer.vocab_size, model.vocab_size);
    }
  }
  tokenizer.copy_without_template();  // a BPE that has no template was trained without one
  tokenizer.fit_to_model({.positions = model.spec().embeddings.max_length(),
                          .type_count = model.type_vocab_size,
                          .needs_json = model.family->needs_tokenizer_json});
  std::string& settings = tokenizer.contents.at(tokenizer_file::kConfig);
  settings = without_local_paths(settings, tokenizer.path);
  return tokenizer;
}

std::string config_to_export(const Path& checkpoint, Precision precision) {
  Json config = try_parse_json(read_text(checkpoint / "config.json", 1 << 28));
  const char* name = precision == Precision::bf16 ? "bfloat16" : precision == Precision::fp16 ? "float16" : "float32";
  config["dtype"] = name;
  config["torch_dtype"] = name;  // which transformers read before 4.56
  return json_document(config);
}

void move_into(const Path& aside, const Path& folder) {
  if (!is_present(folder)) return move_path(aside, folder);
  // An empty folder may be someone's working folder or a mount, and so stays itself.
  for (const Path& entry : list_folder(aside)) move_path(entry, folder / entry.filename());
  discard(aside);
}

}  // namespace

std::string export_for_hub(const ExportRequest& request) {
  const ExportChoice choice = checkpoint_to_export(request);
  const Path& checkpoint = choice.checkpoint;
  if (request.folder.empty()) reject("DIR is empty. Name a new folder for the model");
  const Path folder = real_path(request.folder);
  if (is_present(folder) && !(is_folder(folder) && list_folder(folder).empty())) {
    reject("{} exists, and is not an empty folder. Name a new one", request.folder.string());
  }
  if (const Path above = nearest_present(folder.parent_path()); !is_writable_folder(above)) {
    reject("{} cannot be made, since {} is not a folder that can be written to. Name another", request.folder.string(),
           above.string());
  }
  if (const auto damage = find_damage(checkpoint))
    reject("{} is damaged ({}). Export another checkpoint", checkpoint.string(), *damage);
  const TrainerState state = TrainerState::read(checkpoint);
  if (choice.latest) warn_of_unfinished_run(request.source, *choice.latest);

  std::vector<std::string> warnings;
  std::map<std::string, std::string> texts = read_module_files(checkpoint, warnings);
  for (const std::string& warning : warnings) log::warn("{}", warning);
  const ModelConfig model = ModelConfig::from_file(checkpoint / "config.json");
  std::optional<TokenizerFiles> tokenizer = tokenizer_to_export(request, checkpoint, state, model);
  if (tokenizer) texts.merge(tokenizer->contents);
  texts["config.json"] = config_to_export(checkpoint, request.precision);
  texts["README.md"] = model_card(checkpoint, state, {folder.filename(), request.precision, tokenizer.has_value()});

  const auto write = [&](const Path& aside) {
    convert_safetensors(aside / kWeightsFile, stored_tensors(checkpoint), dtype_of(request.precision));
    for (const auto& [name, text] : texts) {
      std::filesystem::create_directories((aside / name).parent_path());
      replace_file(aside / name, text);
    }
  };
  write_folder(folder, write, [&](const Path& aside) { move_into(aside, folder); });
  return fmt::format(
      "Wrote {} from phase {} step {}, in {}. Its README.md is the model card: add a licence and a word on the data.",
      request.folder.string(), state.phase, state.step, name_of(request.precision));
}

}  // namespace bert
