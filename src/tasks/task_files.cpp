#include "tasks/task_files.h"

#include "core/errors.h"
#include "core/folders.h"
#include "core/log.h"
#include "core/text.h"
#include "io/data_sets/data_set_folder.h"
#include "io/data_sets/split_names.h"
#include "io/file_search.h"
#include "io/stand_ins.h"

namespace bert {
namespace {

void add_split(const Path& folder, const SplitRequest& request, const std::string& place,
               std::vector<TaskFile>& found) {
  const DataSetFolder data_set(folder, files_below(folder, place));
  if (data_set.subsets().size() > 1) {
    reject("{}: {} has several subsets: {}. Give the folder of one", place, folder.string(),
           shortened(join(data_set.subsets(), ", "), 300));
  }
  FilesByKind left_out;
  const std::vector<Path> files = data_set.files_of(request, left_out);
  if (files.empty()) reject("{}: {} holds no data. Give a data set's folder, or its files", place, folder.string());
  log::info("{} is {}", place, describe_files("of " + folder.string(), files));
  for (const Path& file : files) found.push_back({file, data_set.class_names()});
}

}  // namespace

KeyTable<SplitChoice> SplitChoice::keys() {
  return {
      {"train_split", &SplitChoice::training, key_type::text(), KeyRole::local,
       "Which files of a folder in train_data. Without it, those of train."},
      {"eval_split", &SplitChoice::held_out, key_type::text(), KeyRole::local,
       "Which files of a folder in eval_data. Without it, those of validation, or else of test."},
  };
}

std::vector<TaskFile> task_files(const DataSource& source, const SplitChoice& splits) {
  const SplitRequest request = source.use == DataSource::Use::training
                                   ? SplitRequest{splits.training, {kTrainingSplit}, "train_split"}
                                   : SplitRequest{splits.held_out, {kValidationSplit, kTestSplit}, "eval_split"};
  std::vector<TaskFile> files;
  bool has_folder = false;
  for (const Path& path : source.paths) {
    for (const Path& match : is_present(path) ? std::set{path} : matches_of(path, source.place)) {
      has_folder |= is_folder(match);
      is_folder(match) ? add_split(match, request, source.place, files) : files.push_back({match});
    }
  }
  if (request.stated && !has_folder && !files.empty()) {
    reject("{} chooses among a folder's files, and {} names no folder. Give the folder, or remove that key",
           request.option, source.place);
  }
  for (const TaskFile& file : files) {
    if (is_file(file.path)) refuse_stand_in(file.path);
  }
  return files;
}

}  // namespace bert
