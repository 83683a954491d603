// Reads the lists in which `datasets` (state.json) and MDS (index.json) name a folder's data files.
#pragma once

#include <set>
#include <vector>

#include "core/files.h"

namespace bert {

struct ListedFiles {
  // Looks for such lists among the files. One that names a missing file is refused.
  explicit ListedFiles(const std::vector<Path>& files);

  // Whether a list has a say on this file. Beside one lie caches, statistics and unpacked copies.
  bool covers(const Path& file) const { return folders_.contains(file.parent_path().lexically_normal()); }
  bool has(const Path& file) const { return listed_.contains(file.lexically_normal()); }
  bool empty() const { return folders_.empty(); }

 private:
  void add(const Path& file, const Path& list);

  std::set<Path> folders_;
  std::set<Path> listed_;
};

}  // namespace bert
