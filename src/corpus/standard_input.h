// Lets `-` be an INPUT of bert_data, in any format.
#pragma once

#include <string>
#include <vector>

#include "cluster/world.h"
#include "core/files.h"

namespace bert {

constexpr const char* kStandardInput = "-";

// Judging a file's form reads its start several times, Parquet is read from its end, and only rank 0 gets a launcher's
// input. So the input is saved in the work folder, and that file becomes every rank's standard input while this lives.
class SavedStandardInput {
 public:
  // All ranks call this together. It does nothing unless `paths` has `-`, which in `files` becomes /dev/stdin.
  SavedStandardInput(const World& world, const std::vector<std::string>& paths, const Path& output,
                     std::vector<Path>& files);
  SavedStandardInput(const SavedStandardInput&) = delete;
  SavedStandardInput& operator=(const SavedStandardInput&) = delete;
  ~SavedStandardInput();

 private:
  bool is_used_;
};

}  // namespace bert
