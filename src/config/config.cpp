#include "config/config.h"

#include <algorithm>
#include <span>

#include "config/config_file.h"
#include "config/keys.h"
#include "config/model_section.h"
#include "config/phase_checks.h"

namespace bert {
namespace {

// `number` is 0 for a phase at the top level.
PhaseConfig read_phase(const Section& section, int number, DataNeed data) {
  PhaseConfig phase{.number = std::max(number, 1), .key_prefix = number > 0 ? fmt::format("phases.{}.", number) : ""};
  require_keys(section, phase_keys());
  read_keys(section, phase_keys(), phase);
  if (!phase.trains() && number > 0) section.refuse("epochs", "is 0. Use a number above 0, or remove the phase");
  check_phase(section, phase);
  if (!phase.trains()) phase.train_data.paths.clear();
  if (data == DataNeed::required) {
    const char* needed = phase.trains() ? "train_data" : "eval_data";
    section.require({needed});
    if ((phase.trains() ? phase.train_data : phase.eval_data).paths.empty()) {
      section.refuse(needed, "is empty. Give a file, folder, glob or list");
    }
  }
  return phase;
}

std::vector<Section> phase_sections(const Section& top) {
  top.require({"phases"});
  const Setting& list = *top.find("phases");
  if (list.kind != Setting::Kind::list || list.children.empty()) {
    top.refuse("phases", "must be a list. Start each phase with '- '");
  }
  std::vector<Section> sections;
  sections.reserve(list.children.size());
  for (const Setting& item : list.children) sections.emplace_back(item, fmt::format("phases.{}", sections.size() + 1));
  return sections;
}

void refuse_contradictions(const Section& top, const DeviceRequest& device) {
  if (device.cudnn_attention && device.reproducible) {
    top.refuse("attention", "is cudnn, which draws its own dropout masks, but reproducible is true. Use fused");
  }
  if (device.cudnn_attention && device.kind == DeviceRequest::Kind::cpu) {
    top.refuse("attention", "is cudnn, which needs a GPU, but device is cpu. Use fused");
  }
  if (device.reduction == DType::bf16 && device.reproducible) {
    top.refuse("gradient_reduction",
               "is bf16, whose sums depend on the number of ranks, but reproducible is true. Use fp32");
  }
}

// StableAdamW's weight_decay is not multiplied by the learning rate, so a value that suits AdamW wipes the weights out.
void warn_of_strong_decay(Config& config) {
  if (config.optimizer.kind != OptimizerConfig::Kind::stable_adamw) return;
  const double decay = config.optimizer.weight_decay;
  for (const PhaseConfig& phase : config.phases) {
    const double rate = phase.schedule.peak_rate;
    if (!phase.trains() || rate == 0 || decay <= rate) continue;
    config.warnings.push_back(fmt::format(
        "optimizer.weight_decay is {0}, which under stable_adamw is the share that a matrix loses in each step. At a "
        "learning_rate of {1} that is AdamW's {2:.4g}. For AdamW's {0}, use {3:.3g}",
        decay, rate, decay / rate, decay * rate));
    return;
  }
}

// `config` comes with its phases, which were read from `sections`.
Config read_config(const Section& top, const std::vector<Section>& sections, DataNeed data, Config config) {
  read_keys(top, run_keys(), config);
  const Setting* keep = top.section("checkpoint").find("keep");
  config.checkpoint.keep_is_override = keep != nullptr && keep->from_command_line;
  refuse_contradictions(top, config.device);
  if (config.device.reproducible && config.tuning.file) {
    top.refuse("tuning", "names a file, but reproducible is true, which does not tune. Use off");
  }
  if (config.device.reproducible) config.tuning.is_on = false;
  read_model_section(top, data, config);
  for (PhaseConfig& phase : config.phases) fit_phase_to_run(sections[phase.number - 1], config, phase);
  warn_of_strong_decay(config);
  return config;
}

void refuse_unknown_top_keys(const Section& top, std::vector<std::string> others) {
  std::vector<std::string> names = names_in(run_keys());
  names.emplace_back("model");
  std::ranges::move(others, std::back_inserter(names));
  refuse_unknown_keys(top, names);
}

}  // namespace

Config Config::load(const Path& path, const std::vector<std::string>& overrides, DataNeed data) {
  const Setting root = read_settings(path, overrides);
  const Section top(root, "");
  if (top.find("task") != nullptr) top.refuse("task", "is a key of fine-tuning. Run this config with bert_finetune");
  refuse_unknown_top_keys(top, {"phases"});
  const std::vector<Section> sections = phase_sections(top);
  Config config;
  for (const Section& section : sections) {
    refuse_unknown_keys(section, names_in(phase_keys()));
    config.phases.push_back(read_phase(section, narrow<int>(config.phases.size() + 1), data));
  }
  return read_config(top, sections, data, std::move(config));
}

Config Config::with_one_phase(const Setting& root, std::vector<std::string> own_keys, Config defaults) {
  const Section top(root, "");
  std::ranges::move(names_in(phase_keys()), std::back_inserter(own_keys));
  refuse_unknown_top_keys(top, std::move(own_keys));
  defaults.phases = {read_phase(top, 0, DataNeed::required)};
  return read_config(top, {top}, DataNeed::required, std::move(defaults));
}

bool Config::trains() const { return std::ranges::any_of(phases, &PhaseConfig::trains); }

AttentionShape Config::attention_shape() const {
  const ModelSpec spec = model.spec();
  const AttentionSpec& attention = spec.layers.front().attention;
  return {.hidden = spec.hidden_size,
          .heads = attention.heads,
          .dropout = attention.dropout,
          .has_window = spec.local_attention().has_window(),
          .is_rotated = attention.is_rotated()};
}

ModelConfig Config::model_in(int phase) const {
  ModelConfig changed = model;
  for (const PhaseConfig& earlier : std::span(phases).first(phase)) {
    if (earlier.global_rope_theta) changed.set_global_rope_theta(*earlier.global_rope_theta);
  }
  return changed;
}

DeviceRequest device_from_overrides(const std::vector<std::string>& overrides, DeviceRequest defaults) {
  const Setting root = settings_of(overrides);
  const Section top(root, "");
  top.allow_only({"device", "precision", "threads", "attention", "timeout_seconds"});
  read_keys(top, device_keys(), defaults);
  refuse_contradictions(top, defaults);
  return defaults;
}

KeyValues all_keys(const Config& defaults, const std::string& phase_prefix) {
  KeyValues keys = values_of(run_keys(), defaults);
  std::ranges::move(model_section_keys(), std::back_inserter(keys));
  std::ranges::move(values_of(phase_keys(), PhaseConfig(), phase_prefix), std::back_inserter(keys));
  return keys;
}

}  // namespace bert
