// Finds the shard files that a config's train_data or eval_data names.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// A phase's train_data or eval_data, or one named part of it: a mixture's source, or an evaluation set.
struct DataSource {
  enum class Use { training, evaluation, inspection };

  // Its parts, or else itself.
  std::span<const DataSource> sets() const { return parts.empty() ? std::span(this, 1) : parts; }

  std::vector<Path> paths;  // files, folders or globs. Those of all the parts, if it has any
  Use use = Use::training;
  std::string place;  // where the config says so
  std::string name;
  double share = 1;               // of a mixture's sequences
  double weight = 1;              // as it was written
  std::vector<DataSource> parts;  // in the order of their names
};

// The shard files, each once, in an order that does not depend on the file system. In a folder or a glob they are found
// by content. Where their names say that some are held out, only the kind that suits the use is taken. A file that
// is given twice gets a warning.
std::vector<Path> find_shards(const DataSource& source);

}  // namespace bert
