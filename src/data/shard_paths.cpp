#include "data/shard_paths.h"

#include <glob.h>

#include <algorithm>
#include <set>

#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

bool has_shard_extension(const Path& path) {
  const std::string extension = to_lower(path.extension().string());
  return extension == ".hdf5" || extension == ".h5";
}

bool is_held_out(const Path& path) {
  // The last marker decides, since a corpus may itself be called my_test_corpus.
  const std::string name = "_" + path.filename().string();
  const size_t test = name.rfind("_test_");
  const size_t training = name.rfind("_training_");
  return test != std::string::npos && (training == std::string::npos || test > training);
}

// `visited` ends loops of symbolic links.
void add_folder(const Path& folder, std::vector<Path>& files, std::set<Path>& visited) {
  if (!visited.insert(fs::canonical(folder)).second) return;
  const std::set<Path> entries(fs::directory_iterator(folder), {});
  for (const Path& entry : entries) {
    // Hidden files include macOS's "._" companions and rsync's unfinished copies.
    if (entry.filename().string().starts_with('.')) continue;
    if (is_folder(entry)) {
      add_folder(entry, files, visited);
    } else if (has_shard_extension(entry)) {
      files.push_back(entry);
    }
  }
}

std::set<Path> glob_matches(const Path& pattern) {
  glob_t found{};
  std::set<Path> matches;
  if (glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0) {
    matches.insert(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return matches;
}

std::vector<Path> expand(const Path& path, const DataSource& source) {
  if (is_file(path)) return {path};
  const std::set<Path> matches = is_folder(path) ? std::set{path} : glob_matches(path);
  if (matches.empty()) {
    reject("{}: nothing is at {}. {}", source.place, path.string(),
           path.string().find('\\') != std::string::npos
               ? "Write paths with forward slashes"
               : fmt::format("Correct the path; a relative one starts at {}", fs::current_path().string()));
  }
  std::vector<Path> files;
  std::set<Path> visited;
  for (const Path& match : matches) {
    if (is_folder(match)) {
      add_folder(match, files, visited);
    } else if (has_shard_extension(match) || std::ranges::none_of(matches, has_shard_extension)) {
      files.push_back(match);
    }
  }
  if (files.empty()) {
    reject("{}: {} holds no .hdf5 or .h5 file. Give the folder of the shards", source.place, path.string());
  }
  if (std::ranges::any_of(files, is_held_out) && !std::ranges::all_of(files, is_held_out)) {
    const bool wanted = source.use == DataSource::Use::evaluation;
    std::erase_if(files, [&](const Path& file) { return is_held_out(file) != wanted; });
  }
  return files;
}

}  // namespace

std::vector<Path> find_shards(const DataSource& source) {
  std::vector<Path> files;
  std::set<Path> seen;
  try {
    for (const Path& path : source.paths) {
      for (const Path& file : expand(path, source)) {
        if (seen.insert(fs::absolute(file).lexically_normal()).second) files.push_back(file);
      }
    }
  } catch (const fs::filesystem_error& error) {
    reject("{}: cannot list {}: {}. Check its permissions", source.place, error.path1().string(),
           error.code().message());
  }
  return files;
}

}  // namespace bert
