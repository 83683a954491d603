#include "config/recipe.h"

#include <array>

#include "core/json.h"

namespace bert {
namespace {

std::pair<std::string, std::string> length_entry(const PhaseConfig& phase) {
  return {"phase.length",
          phase.epochs ? fmt::format("{} epochs", *phase.epochs) : fmt::format("{} steps", phase.schedule.steps)};
}

}  // namespace

Recipe model_recipe(const Config& config) {
  Recipe recipe = {{"tokenizer", config.tokenizer ? config.tokenizer->fingerprint : "none"}};
  const Json model = Json::parse(config.model.to_json());
  for (const auto& [key, value] : model.items()) {
    if (!value.is_array()) recipe["model." + key] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return recipe;
}

Recipe phase_recipe(const Config& config, const PhaseConfig& phase, const std::string& data_fingerprint) {
  constexpr std::array kDecayNames = {"linear", "sqrt", "cosine", "constant"};
  Recipe recipe = model_recipe(config);
  const auto put = [&](const char* key, const auto& value) { recipe[key] = fmt::format("{}", value); };
  const OptimizerConfig& optimizer = config.optimizer;
  const Schedule& schedule = phase.schedule;
  put("seed", config.seed);
  put("optimizer.name", optimizer.kind == OptimizerConfig::Kind::lamb ? "lamb" : "adamw");
  put("optimizer.beta1", optimizer.beta1);
  put("optimizer.beta2", optimizer.beta2);
  put("optimizer.epsilon", optimizer.epsilon);
  put("optimizer.weight_decay", optimizer.weight_decay);
  put("optimizer.max_grad_norm", optimizer.max_grad_norm);
  put("optimizer.bias_correction", optimizer.bias_correction);
  put("phase.train_data", data_fingerprint);
  put("phase.sequence_length", phase.sequence_length);
  put("phase.global_batch_size", phase.global_batch_size);
  put("phase.learning_rate", schedule.peak_rate);
  put("phase.schedule", kDecayNames.at(static_cast<size_t>(schedule.decay)));
  put("phase.warmup", schedule.warmup_ratio ? fmt::format("ratio {}", *schedule.warmup_ratio)
                                            : fmt::format("{} steps", schedule.warmup_steps));
  put("phase.sentence_task", phase.sentence_task);
  recipe.insert(length_entry(phase));
  return recipe;
}

bool has_same_length(const Recipe& saved, const PhaseConfig& phase) {
  return differences(saved, {length_entry(phase)}).empty();
}

std::vector<std::string> differences(const Recipe& saved, const Recipe& current) {
  std::vector<std::string> changed;
  for (const auto& [key, value] : current) {
    const auto before = saved.find(key);
    if (before != saved.end() && before->second != value) {
      changed.push_back(fmt::format("{}: {} -> {}", key, before->second, value));
    }
  }
  return changed;
}

}  // namespace bert
