#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// What a folder's name or a glob stands for. If that is nothing, the refusal blames `place`.
std::set<Path> matches_of(const Path& pattern, const std::string& place);

// Every file below a folder but hidden ones, in an order that does not depend on the file system.
std::vector<Path> files_below(const Path& folder, const std::string& place);

// Keeps the first mention of each file.
void remove_repeats(std::vector<Path>& files);

}  // namespace bert
