#include "config/resolved_config.h"

#include <algorithm>

#include "config/keys.h"
#include "core/folders.h"

namespace bert {
namespace {

void make_absolute(Path& path) { path = std::filesystem::absolute(path); }

void make_absolute(DataSource& data) {
  for (Path& path : data.paths) make_absolute(path);
  for (DataSource& part : data.parts) make_absolute(part);
}

Config with_absolute_paths(Config config) {
  make_absolute(config.output_dir);
  for (std::optional<Path>* path : {&config.init_from, &config.tokenizer_path, &config.tuning.file}) {
    if (!*path) continue;
    // A name such as checkpoints/latest will lead elsewhere tomorrow.
    if (const Path name = (**path / "").parent_path(); is_link(name) && is_folder(name)) {
      **path = std::filesystem::canonical(name);
    }
    make_absolute(**path);
  }
  for (PhaseConfig& phase : config.phases) {
    make_absolute(phase.train_data);
    make_absolute(phase.eval_data);
  }
  return config;
}

void put_keys(Json& section, const KeyValues& keys) {
  for (const KeyValue& key : keys) {
    if (!key.value.is_null()) section[pointer_to_key(key.name)] = key.value;
  }
}

// A key such as steps has its default of 0 while a rival such as epochs is set, and a file may have only one of them.
KeyValues keys_in_force(const PhaseConfig& phase) {
  const KeyValues keys = values_of(phase_keys(), phase);
  const KeyValues defaults = values_of(phase_keys(), PhaseConfig());
  const auto is_given = [&](const std::string& name) {
    const auto key = std::ranges::find(keys, name, &KeyValue::name);
    return key != keys.end() && key->value != defaults[key - keys.begin()].value;
  };
  KeyValues in_force;
  std::ranges::copy_if(keys, std::back_inserter(in_force), [&](const KeyValue& key) {
    return is_given(key.name) || std::ranges::none_of(key.rivals, is_given);
  });
  return in_force;
}

}  // namespace

Json resolved_config(const Config& config) {
  const Config absolute = with_absolute_paths(config);
  Json json = Json::object();
  put_keys(json, config.task_keys);
  put_keys(json, values_of(run_keys(), absolute));
  json["model"] = config.model.to_json();
  if (config.model.pad_token_id < 0) json["model"]["pad_token_id"] = "none";  // a null would mean the default
  if (!config.task_keys.empty()) {
    json["eval"].erase("max_sequences");  // which fine-tuning warns of
    put_keys(json, keys_in_force(absolute.phases.front()));
    return json;
  }
  for (const PhaseConfig& phase : absolute.phases) put_keys(json["phases"].emplace_back(), keys_in_force(phase));
  return json;
}

Json::json_pointer pointer_to_key(std::string name) {
  std::ranges::replace(name, '.', '/');
  return Json::json_pointer("/" + name);
}

Json phase_in(const Json& resolved, int phase) {
  if (resolved.contains("task")) return phase == 1 ? resolved : Json::object();
  const Json::json_pointer place(fmt::format("/phases/{}", phase - 1));
  return resolved.contains(place) && resolved[place].is_object() ? resolved[place] : Json::object();
}

}  // namespace bert
