// Finds the shard files that a config's train_data or eval_data names.
#pragma once

#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// A phase's train_data or eval_data.
struct DataSource {
  enum class Use { training, evaluation, inspection };

  std::vector<Path> paths;  // files, folders or globs
  Use use = Use::training;
  std::string place;  // where the config says so
};

// The shard files, each once, in an order that does not depend on the file system. In a folder or a glob they are found
// by content. Where their names say that some are held out, only the kind that suits the use is taken.
std::vector<Path> find_shards(const DataSource& source);

}  // namespace bert
