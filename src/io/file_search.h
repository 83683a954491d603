// Turns the files, folders and globs that a user names into a list of files.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// Both searches retry a fault of the file system and then throw it, so no file is missed because of one.

// The paths that a name or a glob matches. If there is none, the error names `place`: the option or key that gave it.
std::set<Path> matches_of(const Path& pattern, const std::string& place);

// Every file below a folder but hidden ones, in an order that does not depend on the file system.
std::vector<Path> files_below(const Path& folder, const std::string& place);

// Keeps the first mention of each file.
void remove_repeats(std::vector<Path>& files);

}  // namespace bert
