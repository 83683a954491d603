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
  // Lists an earlier run's files, which are refused unless `overwrite`. Nothing else is ever removed or replaced.
  using FindEarlier = std::function<std::vector<Path>()>;

  static Path work_folder_of(const Path& folder) { return folder / ".working"; }
  // Whether a run was interrupted while it moved its files into place.
  static bool is_unfinished(const Path& folder);

  // It refuses to replace any of `inputs`, the files that the command reads.
  OutputFolder(Path folder, FindEarlier find_earlier, bool overwrite, const std::vector<Path>& inputs);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  Path work_folder() const { return work_folder_of(folder_); }
  // Writes files, by name, into the work folder or one below it.
  void write(const std::map<std::string, std::string>& contents, const Path& below = {}) const;
  // Moves all but the work folder's hidden files into place.
  void publish() const;

 private:
  void prepare(bool overwrite, const std::vector<Path>& inputs);

  Path folder_;
  FindEarlier find_earlier_;
  bool is_new_ = false;
  int lock_ = -1;
};

}  // namespace bert
