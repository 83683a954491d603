// From a YAML file and KEY=VALUE arguments to a tree of settings.
#pragma once

#include <string>

#include "core/settings.h"

namespace bert {

Setting read_yaml_settings(const Path& path);

// `assignment` is a dotted key, "=" and a YAML value. List items count from 1.
void apply_override(Setting& root, const std::string& assignment);

}  // namespace bert
