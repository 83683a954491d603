// Writes a command's output so that a failed or killed run leaves no half-finished files.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// A folder that gets a command's files all at the end, or none. Until then they lie in a hidden folder inside it.
class OutputFolder {
 public:
  // Whether the command writes a file of this name. If an earlier run left any, they are refused unless `overwrite`.
  using IsOurs = std::function<bool(const std::string& name)>;

  static Path work_folder_of(const Path& folder) { return folder / ".working"; }

  OutputFolder(Path folder, IsOurs is_ours, bool overwrite);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  Path work_folder() const { return work_folder_of(folder_); }
  // Writes files, by name, into the work folder or one below it.
  void write(const std::map<std::string, std::string>& contents, const Path& below = {}) const;
  // Moves all but the work folder's hidden files into place.
  void publish() const;

 private:
  void prepare(bool overwrite);
  std::vector<Path> our_entries() const;

  Path folder_;
  IsOurs is_ours_;
  bool is_new_ = false;
  int lock_ = -1;
};

}  // namespace bert
