// Reads which files make each split, where a data set says so: in the YAML at the top of its README.md on the Hugging
// Face Hub, or in the dataset_dict.json of save_to_disk.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

using ClassNamesByColumn = std::map<std::string, std::vector<std::string>>;

struct DataCard {
  // It has no splits if the folder has neither, or if that matches none of `files`, which lie below the folder.
  static DataCard read(const Path& folder, const std::vector<Path>& files);

  std::map<std::string, std::set<Path>> files_by_split;
  std::vector<std::string> subsets;  // that those files are of: the default one, or else all that are there
  ClassNamesByColumn class_names;    // of the README's features, for files that cannot carry them
};

}  // namespace bert
