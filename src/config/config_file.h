// From a YAML file and KEY=VALUE arguments to a tree of settings.
#pragma once

#include <string>
#include <vector>

#include "core/settings.h"

namespace bert {

Setting read_settings(const Path& path, const std::vector<std::string>& overrides);
// For a program that is given no config file.
Setting settings_of(const std::vector<std::string>& assignments);

}  // namespace bert
