#include "config/recipe.h"

#include <set>

#include "config/keys.h"

namespace bert {
namespace {

constexpr const char* kLengthEntry = "phase.length";
constexpr const char* kDataEntry = "phase.train_data";
constexpr const char* kSentenceTaskEntry = "phase.sentence_task";
constexpr const char* kClassesEntry = "model.architectures";
constexpr const char* kShardsEnding = ".shards";

std::string shards_entry(const std::string& source) {
  return fmt::format("{}.{}{}", kDataEntry, source, kShardsEnding);
}

void add_weights(Recipe& recipe, const PhaseConfig& phase, const std::string& prefix) {
  for (const DataSource& source : phase.train_data.parts) {
    recipe[fmt::format("{}train_data.{}.weight", prefix, source.name)] = fmt::format("{}", source.share);
  }
}

void add_entries(Recipe& recipe, const KeyValues& keys, KeyRole least_role) {
  for (const KeyValue& key : keys) {
    if (key.role >= least_role && !key.value.is_null()) recipe[key.name] = key.text();
  }
}

std::string length_of(const PhaseConfig& phase) {
  if (phase.tokens) return fmt::format("{} tokens", *phase.tokens);
  return phase.epochs ? fmt::format("{} epochs", *phase.epochs) : fmt::format("{} steps", phase.schedule.steps);
}

std::string warmup_of(const PhaseConfig& phase) {
  if (phase.warmup_tokens) return fmt::format("{} tokens", *phase.warmup_tokens);
  const Schedule& schedule = phase.schedule;
  return schedule.warmup_ratio ? fmt::format("ratio {}", *schedule.warmup_ratio)
                               : fmt::format("{} steps", schedule.warmup_steps);
}

std::string fingerprint_of_tokenizer(const Config& config) {
  return config.tokenizer ? config.tokenizer->fingerprint : "none";
}

// A model's values are written as in its config.json, lists and objects included.
void add_model_entries(Recipe& recipe, const Json& config_json) {
  for (const auto& [key, value] : config_json.items()) {
    recipe["model." + key] = value.is_string() ? value.get<std::string>() : json_line(value);
  }
}

// The part that follows from the tables of keys.
Recipe recipe_of_keys(const Config& config, const PhaseConfig& phase) {
  Recipe recipe;
  add_entries(recipe, values_of(run_keys(), config), KeyRole::recipe);
  KeyValues of_phase = values_of(phase_keys(), phase, "phase.");
  // The keys of the length have one entry between them, and so have those of the warm-up.
  std::erase_if(of_phase, [](const KeyValue& key) {
    return key.name == "phase.steps" || key.name == "phase.epochs" || key.name == "phase.tokens" ||
           key.name.starts_with("phase.warmup_");
  });
  add_entries(recipe, of_phase, KeyRole::recipe);
  if (phase.global_batch_size == 0) recipe.erase("phase.global_batch_size");
  add_weights(recipe, phase, "phase.");
  recipe[kLengthEntry] = length_of(phase);
  recipe["phase.warmup"] = warmup_of(phase);
  return recipe;
}

bool lies_in(RecipePart part, const std::string& key) {
  switch (part) {
    case RecipePart::model:
      return key == "tokenizer" || key.starts_with("model.");
    case RecipePart::without_data:
      return key != kDataEntry && key != kSentenceTaskEntry && !key.ends_with(kShardsEnding);
    case RecipePart::all:
      return true;
  }
  fail("a recipe has no such part");
}

}  // namespace

Recipe phase_recipe(const Config& config, const ModelDefinition& model, const PhaseConfig& phase,
                    const PhaseData& data) {
  Recipe recipe = recipe_of_keys(config, phase);
  add_model_entries(recipe, model.to_json());
  recipe["tokenizer"] = fingerprint_of_tokenizer(config);
  recipe[kDataEntry] = data.fingerprint;
  recipe[kSentenceTaskEntry] = fmt::format("{}", data.has_sentence_task);
  for (const auto& [name, fingerprint] : data.source_fingerprints) recipe[shards_entry(name)] = fingerprint;
  return recipe;
}

std::string fingerprint_of_source(const Recipe& recipe, const std::string& name) {
  const auto entry = recipe.find(name.empty() ? kDataEntry : shards_entry(name));
  return entry != recipe.end() ? entry->second : "";
}

std::vector<std::string> changes_since(const Recipe& saved, const Recipe& current, const Family& family,
                                       RecipePart part) {
  Recipe defaults = recipe_of_keys({}, {});
  add_model_entries(defaults, ModelConfig::defaults_of(family).to_json());
  Recipe before = saved;
  Recipe after = current;
  before.merge(defaults);
  // This one has no default, and early checkpoints lack it.
  if (const auto classes = current.find(kClassesEntry); classes != current.end()) before.insert(*classes);
  for (Recipe* recipe : {&before, &after}) {
    std::erase_if(*recipe, [&](const auto& entry) { return !lies_in(part, entry.first); });
  }
  return differences(before, after);
}

Recipe with_length_of(const PhaseConfig& phase, Recipe recipe) {
  recipe[kLengthEntry] = length_of(phase);
  return recipe;
}

bool has_same_length(const Recipe& saved, const PhaseConfig& phase) {
  const auto length = saved.find(kLengthEntry);
  return length == saved.end() || length->second == length_of(phase);
}

Recipe shared_settings(const Config& config) {
  Recipe settings = {{"tokenizer", fingerprint_of_tokenizer(config)}};
  add_model_entries(settings, config.model.to_json());
  add_entries(settings, values_of(run_keys(), config), KeyRole::shared);
  for (const PhaseConfig& phase : config.phases) {
    add_entries(settings, values_of(phase_keys(), phase, phase.key_prefix), KeyRole::shared);
    // Only rank 0 reads the paths, but all ranks evaluate if there are any.
    settings[phase.key_prefix + "eval_data"] = counted(std::ssize(phase.eval_data.paths), "path");
    for (const DataSource& set : phase.eval_data.parts) settings[phase.key_prefix + "eval_data." + set.name] = "a set";
    add_weights(settings, phase, phase.key_prefix);
  }
  return settings;
}

std::vector<std::string> differences(const Recipe& before, const Recipe& after) {
  std::set<std::string> keys;
  for (const Recipe* recipe : {&before, &after}) {
    for (const auto& [key, value] : *recipe) keys.insert(key);
  }
  const auto value_in = [](const Recipe& recipe, const std::string& key) {
    return recipe.contains(key) ? std::optional(recipe.at(key)) : std::nullopt;
  };
  std::vector<std::string> changed;
  for (const std::string& key : keys) {
    const auto old_value = value_in(before, key);
    const auto new_value = value_in(after, key);
    if (old_value == new_value) continue;
    changed.push_back(fmt::format("{}: {} -> {}", key, old_value.value_or("not set"), new_value.value_or("not set")));
  }
  return changed;
}

}  // namespace bert
