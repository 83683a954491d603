#include "io/data_sets/data_set_folder.h"

#include <algorithm>
#include <set>

#include "core/errors.h"
#include "core/json.h"
#include "core/log.h"
#include "core/text.h"
#include "io/data_sets/listed_files.h"
#include "io/data_sets/split_names.h"
#include "io/file_kinds.h"
#include "io/stand_ins.h"

namespace bert {
namespace {

constexpr const char* kOtherFiles = "other than the data set's own data";
constexpr int64_t kManyOtherFiles = 10;

// Spark's _SUCCESS and _metadata, and what datasets' map() caches.
bool is_bookkeeping(const Path& file) {
  const std::string name = file.filename().string();
  return (name.starts_with('_') && !file.has_extension()) || (name.starts_with("cache-") && is_named_as_arrow(file));
}

// One small object is statistics or settings, and no table.
bool is_one_json_object(const Path& file) {
  constexpr int64_t kMostBytes = 1 << 20;
  if (to_lower(file.extension().string()) != ".json" || !is_file(file)) return false;
  const InputFile input(file);
  return input.size() <= kMostBytes && try_parse_json(input.first_bytes(kMostBytes)).is_object();
}

bool is_data_beside_tables(const Path& file) {
  if (is_bookkeeping(file)) return false;
  // A pointer is taken, so that it is refused with the command that fetches its file.
  return is_named_as_binary_table(file) || file.extension() == ".dvc" ||
         (is_named_as_collection(file) && !is_one_json_object(file));
}

}  // namespace

std::string describe_files(const std::string& kind, const std::vector<Path>& files) {
  constexpr size_t kMostNames = 5;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(files.size(), kMostNames); ++i) names.push_back(files[i].string());
  return fmt::format("{} {} ({}{})", counted(std::ssize(files), "file"), kind, join(names, ", "),
                     files.size() > kMostNames ? " and more" : "");
}

DataSetFolder::DataSetFolder(Path folder, const std::vector<Path>& files) : folder_(std::move(folder)) {
  const ListedFiles listed(files);
  const bool has_tables = !listed.empty() || std::ranges::any_of(files, is_named_as_binary_table);
  for (const Path& file : files) {
    if (listed.covers(file) ? !listed.has(file) : is_named_as_description(file) || is_fetched_dvc_pointer(file)) {
      others_[is_named_as_binary_table(file) ? kOtherFiles : kDescriptionFiles].push_back(file);
    } else if (has_tables && !listed.has(file) && !is_data_beside_tables(file)) {
      others_[kOtherFiles].push_back(file);
    } else {
      data_.push_back(file);
    }
  }
  // Source code, say, that has a table among its tests.
  const auto is_no_table = [](const Path& file) { return !is_named_as_binary_table(file); };
  if (listed.empty() &&
      std::ranges::count_if(others_[kOtherFiles], is_no_table) > kManyOtherFiles + std::ssize(data_)) {
    log::warn(
        "{} is read as a data set, since it has Parquet, Arrow or MDS files. If its many other files are the text, "
        "move those away",
        folder_.string());
  }
  card_ = DataCard::read(folder_, data_);
  is_evident_ = has_tables || !card_.subsets.empty();
}

std::vector<Path> DataSetFolder::in_split(const std::string& split) const {
  std::map<SplitMatch, std::set<Path>> by_match;
  for (const auto& [name, files] : card_.files_by_split) {
    by_match[match_split(name, split)].insert(files.begin(), files.end());
  }
  if (card_.subsets.empty()) {
    for (const Path& file : data_) by_match[match_split(within(file), split)].insert(file);
  }
  by_match.erase(SplitMatch::none);
  if (by_match.empty()) return {};
  const auto best = std::prev(by_match.end());
  for (auto worse = by_match.begin(); worse != best && card_.subsets.empty(); ++worse) {
    log::warn(
        "left out {}, since others have just that name. Name a file to have it read",
        describe_files(fmt::format("named like the split {}", split), {worse->second.begin(), worse->second.end()}));
  }
  std::vector<Path> files;
  std::ranges::copy_if(data_, std::back_inserter(files), [&](const Path& file) { return best->second.contains(file); });
  return files;
}

// As in datasets, files that name no split are for training. A folder that names none is itself whatever split the
// user's path has led to.
std::vector<Path> DataSetFolder::without_split(const SplitRequest& request) const {
  if (!card_.subsets.empty()) return {};
  std::vector<Path> files = data_;
  std::erase_if(files, [&](const Path& file) { return split_named_by(within(file)).has_value(); });
  const std::string split = request.stated.value_or(request.usual.at(0));
  const Path own_name = std::filesystem::canonical(folder_).filename();
  const bool is_own_split = !request.stated || match_split(own_name, split) != SplitMatch::none;
  if (usual_split(to_lower(split)) != kTrainingSplit && !(is_own_split && files.size() == data_.size())) return {};
  return files;
}

void DataSetFolder::refuse(const SplitRequest& request) const {
  std::set<std::string> splits;
  for (const auto& [name, files] : card_.files_by_split) splits.insert(name);
  if (splits.empty()) {
    for (const Path& file : data_) splits.insert(split_named_by(within(file)).value_or(kTrainingSplit));
  }
  reject("{} has no split '{}'. Its splits are: {}. Choose one with {}, or name the files", folder_.string(),
         request.stated.value_or(join(request.usual, "' or '")), join({splits.begin(), splits.end()}, ", "),
         request.option);
}

const std::vector<Path>& DataSetFolder::all_files(FilesByKind& left_out) const {
  for (const auto& [kind, files] : others_) std::ranges::copy(files, std::back_inserter(left_out[kind]));
  return data_;
}

std::vector<Path> DataSetFolder::files_of(const SplitRequest& request, FilesByKind& left_out) const {
  if (all_files(left_out).empty()) return {};
  std::vector<Path> taken;
  for (const std::string& split : request.stated ? std::vector{*request.stated} : request.usual) {
    if (taken.empty()) taken = in_split(split);
  }
  if (taken.empty()) taken = without_split(request);
  if (taken.empty()) refuse(request);
  const std::set<Path> is_taken(taken.begin(), taken.end());
  for (const Path& file : data_) {
    if (!is_taken.contains(file)) left_out["of other splits"].push_back(file);
  }
  return taken;
}

}  // namespace bert
