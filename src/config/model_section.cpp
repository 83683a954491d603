#include "config/model_section.h"

#include <algorithm>

#include "config/run_folder.h"
#include "config/run_tokenizer.h"
#include "model/family.h"

namespace bert {
namespace {

constexpr const char* kModelFileKey = "config_file";

// The folder that describes the starting model. Once a run has checkpoints, it no longer needs init_from to exist.
std::optional<Path> starting_model(const Section& top, const Config& config) {
  if (!config.init_from || is_file(*config.init_from / "config.json")) return config.init_from;
  for (const PhaseConfig& phase : config.phases) {
    const auto saved = list_checkpoints(config.output_dir, phase.number);
    if (!saved.empty()) return saved.back().path;
  }
  top.refuse("init_from",
             fmt::format("is {}, which is not a folder with a config.json. Give a global_step_K checkpoint "
                         "or a downloaded Hugging Face folder",
                         config.init_from->string()));
}

void refuse_keys_of_other_families(const Section& section, const Family& family) {
  std::vector<std::string> names = names_in(family.keys);
  names.insert(names.end(), {"model_type", kModelFileKey});
  section.allow_only(names);
}

// What the keys start from if there is no file to do that.
ModelConfig model_without_file(const Section& section, const std::vector<PhaseConfig>& phases) {
  const Family& family = family_named_in(section, default_family());
  refuse_keys_of_other_families(section, family);  // first, since a misspelt key would otherwise count as missing
  require_keys(section, family.keys);
  ModelConfig model = ModelConfig::as_published(family);
  for (const PhaseConfig& phase : phases) {
    model.max_position_embeddings = std::max(model.max_position_embeddings, phase.sequence_length);
  }
  return model;
}

// Other sizes are refused later. These keys would fit the weights, and change what they compute.
void warn_of_changed_function(const Section& section, const Path& start, Config& config) {
  const KeyValues ours = config.model.values();
  const KeyValues theirs = ModelConfig::from_file(start / "config.json").values();
  const Family& family = *config.model.family;
  std::vector<std::string> names = {family.key_for("hidden_act"), family.key_for("layer_norm_eps")};
  names.insert(names.end(), family.function_keys.begin(), family.function_keys.end());
  for (const std::string& name : names) {
    const auto given = std::ranges::find(ours, name, &KeyValue::name);
    const auto stored = std::ranges::find(theirs, name, &KeyValue::name);
    if (given == ours.end() || stored == theirs.end() || stored->value == given->value) continue;
    config.warnings.push_back(fmt::format("{} is {}, but {} was trained with another. To keep that, pass model.{}={}",
                                          section.place(name), given->text(), start.string(), name, stored->text()));
  }
}

}  // namespace

void read_model_section(const Section& top, DataNeed data, Config& config) {
  const Section section = top.section("model");
  std::optional<Path> file = section.path(kModelFileKey);
  if (file && is_folder(*file)) *file /= "config.json";
  const std::optional<Path> start = starting_model(top, config);

  ModelConfig& model = config.model;
  if (start) {
    model = ModelConfig::from_file(*start / "config.json");
    if (file) model.read(Section(read_json_settings(*file), ""));
  } else {
    model = file ? ModelConfig::from_file(*file) : model_without_file(section, config.phases);
  }
  refuse_keys_of_other_families(section, family_named_in(section, *model.family));
  model.read(section);
  if (start) warn_of_changed_function(section, *start, config);
  read_tokenizer(top, start, data, config);
  // The default leaves room for the rows that come before the first position's.
  if (!start && !file && section.find("max_position_embeddings") == nullptr) {
    model.max_position_embeddings += model.spec().embeddings.first_position_row;
  }
  model.check(section);
  if (config.tokenizer) {
    config.tokenizer->fit_to_model(
        {.positions = model.spec().embeddings.max_length(),
         .trained_length = std::ranges::max(config.phases, {}, &PhaseConfig::sequence_length).sequence_length,
         .type_count = model.type_vocab_size,
         .needs_json = model.family->needs_tokenizer_json});
  }
  if (start && config.trains()) config.module_files = read_module_files(*start, config.warnings);
}

KeyValues model_section_keys() {
  KeyValues keys = ModelConfig::as_published(default_family()).values();
  keys.insert(keys.begin(), KeyValue{{kModelFileKey, "a path", KeyRole::local,
                                      "A config.json. With one, or with init_from, no other key here is required."}});
  for (KeyValue& key : keys) key.name.insert(0, "model.");
  return keys;
}

}  // namespace bert
