#include "data/shard_paths.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "io/file_search.h"

namespace bert {
namespace {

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

std::vector<Path> expand(const Path& path, const DataSource& source) {
  const std::set<Path> matches = matches_of(path, source.place);
  std::vector<Path> files;
  for (const Path& match : matches) {
    if (is_folder(match)) {
      std::ranges::copy_if(files_below(match, source.place), std::back_inserter(files), has_shard_extension);
    } else if (has_shard_extension(match) || std::ranges::none_of(matches, has_shard_extension)) {
      files.push_back(match);
    }
  }
  if (files.empty()) {
    reject("{}: {} holds no .hdf5 or .h5 file. Give the folder of the shards, which bert_data encode makes from text",
           source.place, path.string());
  }
  if (source.use != DataSource::Use::inspection && std::ranges::any_of(files, is_held_out) &&
      !std::ranges::all_of(files, is_held_out)) {
    const bool wanted = source.use == DataSource::Use::evaluation;
    std::erase_if(files, [&](const Path& file) { return is_held_out(file) != wanted; });
  }
  return files;
}

}  // namespace

std::vector<Path> find_shards(const DataSource& source) {
  std::vector<Path> files;
  for (const Path& path : source.paths) std::ranges::copy(expand(path, source), std::back_inserter(files));
  remove_repeats(files);
  return files;
}

}  // namespace bert
