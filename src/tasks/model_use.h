// Running a pretrained model without training it. All ranks make each call.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cluster/world.h"
#include "config/config.h"
#include "train/metrics.h"

namespace bert {

// Whether this argument is KEY=VALUE for one of the keys that config_for_model() takes.
bool is_model_setting(const std::string& argument);
// A config whose init_from is `model`, and whose eval_data is `data` unless `defaults` has one. Those are a JSON object
// of keys, over which the overrides win.
Config config_for_model(const Path& model, const std::string& data, const std::vector<std::string>& overrides,
                        const std::string& defaults = "{}");

// Each sequence counts once. A checkpoint supplies the settings of its run's evaluation, and without `shards` its data.
// A named set's values are called NAME_loss and so on, and follow the pooled ones.
NamedValues evaluate_model(const World& world, const Path& folder, const std::optional<std::string>& shards,
                           const std::vector<std::string>& overrides);

struct Guess {
  int32_t id;
  std::string token;
  double probability;
};

// The `count` likeliest tokens for each mask token in the text.
std::vector<std::vector<Guess>> fill_masks(const World& world, const Config& config, const std::string& text,
                                           int count);

}  // namespace bert
