#include "data/shard_paths.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "data/shard.h"
#include "io/file_kinds.h"
#include "io/file_search.h"

namespace bert {
namespace {

constexpr std::array kTrainingWords = {"train", "training"};
constexpr std::array kHeldOutWords = {"test", "eval", "val", "valid", "validation", "dev"};
// Of backups and unfinished transfers.
constexpr std::array kCopyEndings = {".bak", ".orig", ".old", "~", ".tmp", ".part", ".partial", ".incomplete"};

// A file that a folder or a glob gave.
struct Candidate {
  Path path;
  std::string name;  // below what the user wrote, in lower case
};

bool has_shard_extension(const Path& path) {
  const std::string extension = to_lower(path.extension().string());
  return extension == ".hdf5" || extension == ".h5";
}

bool starts_as_hdf5(const Path& path) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1A\n";
  if (!is_file(path)) return false;
  try {
    return InputFile(path).first_bytes(std::ssize(kSignature)) == kSignature;
  } catch (const AccessDenied&) {
    log::warn("{} may not be read, so it is taken to be no shard", path.string());
    return false;
  }
}

bool is_copy(const Candidate& file) {
  // wget names a second download NAME.1.
  const Path original = Path(file.path).replace_extension();
  return (has_shard_extension(original) && is_file(original)) ||
         std::ranges::any_of(kCopyEndings, [&](const char* ending) { return file.name.ends_with(ending); });
}

// Shards come in numbered series.
std::string series_of(const Candidate& file) {
  std::string series = file.name;
  std::erase_if(series, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return series;
}

void warn_of_left_out(const std::vector<Candidate>& files, const DataSource& source, std::string_view reason) {
  if (files.empty()) return;
  log::warn("{}: left out {}, first {}: {}", source.place, counted(std::ssize(files), "HDF5 file"),
            files.front().path.string(), reason);
}

// Moves the files for which `goes` holds out of the list, and returns them.
template <class Goes>
std::vector<Candidate> take_out(std::vector<Candidate>& files, const Goes& goes) {
  const auto rest = std::ranges::stable_partition(files, std::not_fn(goes));
  std::vector<Candidate> taken(rest.begin(), rest.end());
  files.erase(rest.begin(), rest.end());
  return taken;
}

// A file with a shard's extension, or in a series of shards, stays even if it is broken: reading it then says so.
void keep_shards(std::vector<Candidate>& files, const DataSource& source) {
  take_out(files, [](const Candidate& file) { return !has_shard_extension(file.path) && !starts_as_hdf5(file.path); });
  const auto copies =
      take_out(files, [](const Candidate& file) { return !has_shard_extension(file.path) && is_copy(file); });
  warn_of_left_out(copies, source, "its name is that of a backup or an unfinished copy");

  // One file speaks for its series, so that rank 0 need not open thousands.
  std::set<std::string> of_shards;
  for (const Candidate& file : files) {
    if (of_shards.contains(series_of(file))) continue;
    if (!holds_other_data(file.path)) of_shards.insert(series_of(file));
  }
  if (of_shards.empty()) return;  // reading them says what they lack
  const auto others = take_out(files, [&](const Candidate& file) { return !of_shards.contains(series_of(file)); });
  warn_of_left_out(others, source, "it holds no tokens");
}

// The last marker decides, since a corpus may itself be called my_test_corpus.
bool is_held_out(const Candidate& file) {
  bool held_out = false;
  std::string word;
  for (const char letter : file.name + "/") {
    if (letter >= 'a' && letter <= 'z') {
      word += letter;
      continue;
    }
    if (std::ranges::count(kTrainingWords, word) > 0) held_out = false;
    if (std::ranges::count(kHeldOutWords, word) > 0) held_out = true;
    word.clear();
  }
  return held_out;
}

void keep_split(std::vector<Candidate>& files, const DataSource& source) {
  const auto held_out = std::ranges::count_if(files, is_held_out);
  if (source.use == DataSource::Use::inspection || held_out == 0 || held_out == std::ssize(files)) return;
  const bool wanted = source.use == DataSource::Use::evaluation;
  const auto others = take_out(files, [&](const Candidate& file) { return is_held_out(file) != wanted; });
  log::info("{}: left out {} named as {}, first {}. Such shards are for {}", source.place,
            counted(std::ssize(others), "shard"), wanted ? "training data" : "held out", others.front().path.string(),
            wanted ? "train_data" : "eval_data");
}

std::vector<Path> expand(const Path& path, const DataSource& source) {
  if (is_file(path) && is_named_as_binary_table(path)) {
    reject("{}: {} is a table, and no shard. Run bert_data encode on it, and give its --output here", source.place,
           path.string());
  }
  if (is_file(path)) return {path};
  std::vector<Candidate> files;
  for (const Path& match : matches_of(path, source.place)) {
    const Path above = match == path ? match : match.parent_path();
    for (const Path& file : is_folder(match) ? files_below(match, source.place) : std::vector{match}) {
      files.push_back({file, to_lower((above.empty() ? file : file.lexically_relative(above)).string())});
    }
  }
  keep_shards(files, source);
  if (files.empty()) {
    reject(
        "{}: {} holds no .hdf5 or .h5 file, and no HDF5 file of another name. Give the folder of the shards, which "
        "bert_data encode makes from text, tables or LDDL's Parquet",
        source.place, path.string());
  }
  keep_split(files, source);
  std::vector<Path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &Candidate::path);
  return paths;
}

// `given` is `kept` with its repeats.
void warn_of_repeats(const std::vector<Path>& given, const std::vector<Path>& kept, const DataSource& source) {
  if (given.size() == kept.size()) return;
  log::warn("{}: {} is given more than once, and counts only once (left out: {}). {}", source.place,
            std::ranges::mismatch(given, kept).in1->string(), counted(std::ssize(given) - std::ssize(kept), "repeat"),
            source.use == DataSource::Use::training
                ? "To draw more from some data, give train_data sources with weights, as docs/mixtures.md shows"
                : "Remove the repeat: only the sources of train_data have weights, as docs/mixtures.md shows");
}

}  // namespace

std::vector<Path> find_shards(const DataSource& source) {
  std::vector<Path> files;
  for (const Path& path : source.paths) std::ranges::copy(expand(path, source), std::back_inserter(files));
  const std::vector<Path> given = files;
  remove_repeats(files);
  warn_of_repeats(given, files, source);
  return files;
}

}  // namespace bert
