#include "corpus/text/file_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "corpus/standard_input.h"
#include "corpus/text/data_splits.h"
#include "corpus/text/own_files.h"
#include "io/data_sets/data_set_folder.h"
#include "io/data_sets/split_names.h"
#include "io/file_kinds.h"
#include "io/file_search.h"
#include "io/stand_ins.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

// The absolute path with a final slash, so that it is a prefix of every path below it and of no other.
std::string full_name(const Path& path) {
  std::error_code ignored;
  return (fs::weakly_canonical(fs::absolute(path, ignored), ignored) / "").string();
}

class FileChooser {
 public:
  FileChooser(const Path& output, const std::optional<std::string>& split,
              const std::function<bool(const Path&)>& is_tokenizers)
      : output_(full_name(output)), split_{split, {kTrainingSplit}, "--split"}, is_tokenizers_(is_tokenizers) {}

  void add(const std::string& path) {
    if (path == kStandardInput) return take(path, path);
    bool has_file = false;
    for (const Path& match : matches_of(path, "INPUT")) {
      if (is_folder(match)) {
        has_file |= add_folder(match);
        continue;
      }
      has_file = true;
      take(match, match);
    }
    if (!has_file) reject("INPUT: {} holds no file. Give text files, or a folder of them", path);
  }

  std::vector<Path> finish(bool expects_code) {
    if (split_.stated && !has_folder_) {
      reject("--split chooses among a folder's files, and INPUT names no folder. Give the folder, or leave it out");
    }
    remove_repeats(files_);
    settle_splits();
    note_doubts(expects_code);
    std::vector<std::string> omissions;
    const std::set<Path> taken(files_.begin(), files_.end());
    for (auto& [kind, files] : left_out_) {
      std::erase_if(files, [&](const Path& file) { return taken.contains(file); });
      if (!files.empty()) omissions.push_back(describe_files(kind, files));
    }
    if (files_.empty()) {
      reject("INPUT holds no text, but only {}. Name a file itself to have it read", join(omissions, " and "));
    }
    for (const Path& file : files_) {
      if (file != kStandardInput) require_real_file(file);
    }
    for (const std::string& omission : omissions) log::info("left out {}. Name a file to have it read", omission);
    for (const auto& [kind, files] : doubted_) {
      log::warn("the text includes {}. If that is not meant, give only the corpus's files",
                describe_files(kind, files));
    }
    return std::move(files_);
  }

 private:
  static constexpr const char* kHeldOut = "of a test or validation split";
  static constexpr const char* kWritten = "of a tokenizer, a model, shards or a run";

  bool is_in_output(const Path& path) const { return full_name(path).starts_with(output_); }

  void take(const Path& file, const Path& given) {
    files_.push_back(file);
    const Path name = plain_absolute(given);
    size_t& depth = given_depths_[plain_absolute(file)];
    depth = std::max<size_t>(depth, std::distance(name.begin(), name.end()));
  }

  // Returns whether it holds any file.
  bool add_folder(const Path& folder) {
    const std::vector<Path> files = files_below(folder, "INPUT");
    const RunFolders runs(files);
    const bool lies_in_output = is_in_output(folder);
    std::vector<Path> users_files;
    for (const Path& file : files) {
      if (runs.own(file) || is_named_as_product(file) || (is_tokenizers_ && is_tokenizers_(file))) {
        left_out_[kWritten].push_back(file);
      } else if (!lies_in_output && is_in_output(file)) {
        left_out_["in --output"].push_back(file);
      } else {
        users_files.push_back(file);
      }
    }
    has_folder_ = true;
    const DataSetFolder data_set(folder, users_files);
    if (data_set.is_evident() || split_.stated) {
      add_split(data_set, folder);
    } else {
      for (const Path& file : data_set.all_files(left_out_)) take(file, folder);
    }
    return !files.empty();
  }

  void add_split(const DataSetFolder& data_set, const Path& folder) {
    const std::vector<Path> files = data_set.files_of(split_, left_out_);
    const bool has_tables = std::ranges::any_of(files, is_named_as_binary_table);
    for (const Path& file : files) {
      take(file, file);
      of_chosen_splits_.insert(file);
      if (has_tables && !is_named_as_binary_table(file) && !is_named_as_json(file) && !is_named_as_table(file)) {
        doubted_["of plain text beside tables"].push_back(file);
      }
    }
    if (data_set.subsets().size() < 2) return;
    log::warn(
        "all {} subsets of {} are read: {}. They may repeat each other, so give the folders of those that are meant",
        data_set.subsets().size(), folder.string(), shortened(join(data_set.subsets(), ", "), 300));
  }

  // A split is kept if the user's own path goes as deep as the name that marks it.
  void settle_splits() {
    std::vector<Path> names(files_.size());
    std::ranges::transform(files_, names.begin(), plain_absolute);
    const std::vector<std::optional<HeldOutMark>> marks = find_held_out(names);
    std::vector<Path> kept;
    for (size_t i = 0; i < files_.size(); ++i) {
      const std::optional<HeldOutMark>& mark = marks[i];
      if (mark && mark->has_training_twin && mark->depth > given_depths_.at(names[i])) {
        left_out_[kHeldOut].push_back(files_[i]);
        continue;
      }
      if (mark && !of_chosen_splits_.contains(files_[i])) doubted_[kHeldOut].push_back(files_[i]);
      kept.push_back(files_[i]);
    }
    files_ = std::move(kept);
  }

  // A shell's * names every file. A file that is given alone was surely meant.
  void note_doubts(bool expects_code) {
    if (files_.size() == 1) return;
    for (const Path& file : files_) {
      if (is_named_as_description(file)) {
        doubted_[kDescriptionFiles].push_back(file);
      } else if (is_named_as_product(file)) {
        doubted_[kWritten].push_back(file);
      } else if (!expects_code && is_named_as_code(file)) {
        doubted_["of code, settings or logs"].push_back(file);
      }
    }
  }

  static Path plain_absolute(const Path& path) {
    const Path name = fs::absolute(path).lexically_normal();
    return name.has_filename() ? name : name.parent_path();
  }

  std::string output_;
  SplitRequest split_;
  const std::function<bool(const Path&)>& is_tokenizers_;
  std::vector<Path> files_;
  std::map<Path, size_t> given_depths_;  // how many of the names in a file's absolute path the user gave
  bool has_folder_ = false;
  std::set<Path> of_chosen_splits_;
  FilesByKind left_out_;
  FilesByKind doubted_;
};

}  // namespace

std::vector<Path> choose_text_files(const std::vector<std::string>& paths, const Path& output, const TextInput& input,
                                    const std::function<bool(const Path&)>& is_tokenizers) {
  FileChooser chooser(output, input.split, is_tokenizers);
  for (const std::string& path : paths) chooser.add(path);
  return chooser.finish(input.is_verbatim());
}

}  // namespace bert
