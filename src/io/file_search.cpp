#include "io/file_search.h"

#include <glob.h>

#include "core/errors.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

// `visited` ends loops of symbolic links.
void add_folder(const Path& folder, std::vector<Path>& files, std::set<Path>& visited) {
  if (!visited.insert(fs::canonical(folder)).second) return;
  const std::set<Path> entries(fs::directory_iterator(folder), {});
  for (const Path& entry : entries) {
    // Hidden files include macOS's "._" companions and rsync's unfinished copies.
    if (entry.filename().string().starts_with('.')) continue;
    is_folder(entry) ? add_folder(entry, files, visited) : files.push_back(entry);
  }
}

}  // namespace

std::set<Path> matches_of(const Path& pattern, const std::string& place) {
  if (is_file(pattern) || is_folder(pattern)) return {pattern};
  glob_t found{};
  std::set<Path> matches;
  if (glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0) {
    matches.insert(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  if (!matches.empty()) return matches;
  reject("{}: nothing is at {}. {}", place, pattern.string(),
         pattern.string().find('\\') != std::string::npos
             ? "Write paths with forward slashes"
             : fmt::format("Correct the path; a relative one starts at {}", fs::current_path().string()));
}

std::vector<Path> files_below(const Path& folder, const std::string& place) {
  std::vector<Path> files;
  std::set<Path> visited;
  try {
    add_folder(folder, files, visited);
  } catch (const fs::filesystem_error& error) {
    reject("{}: cannot list {}: {}. Check its permissions", place, error.path1().string(), error.code().message());
  }
  return files;
}

void remove_repeats(std::vector<Path>& files) {
  std::set<Path> seen;
  std::vector<Path> unique;
  for (const Path& file : files) {
    if (seen.insert(fs::absolute(file).lexically_normal()).second) unique.push_back(file);
  }
  files = std::move(unique);
}

}  // namespace bert
