// Knows the files that our own programs write by their names.
#pragma once

#include <set>
#include <vector>

#include "core/files.h"

namespace bert {

// A file of a tokenizer or a model, or a shard of bert_data encode.
bool is_named_as_product(const Path& file);

// The output_dirs of bert_pretrain and bert_finetune among some files. Each is known by its log.
class RunFolders {
 public:
  explicit RunFolders(const std::vector<Path>& files);

  // Whether a run wrote the file. Its folder may hold the user's text too.
  bool own(const Path& file) const;

 private:
  std::set<Path> folders_;
};

}  // namespace bert
