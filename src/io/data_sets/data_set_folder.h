// Decides which files of a data set's folder hold one of its splits. docs/tables.md gives the rules.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"
#include "io/data_sets/data_card.h"

namespace bert {

// Files by what they are, in words that follow "2 files".
using FilesByKind = std::map<std::string, std::vector<Path>>;
constexpr const char* kDescriptionFiles = "of notes, licences or metadata";

// Such as "2 files of other splits (a, b)".
std::string describe_files(const std::string& kind, const std::vector<Path>& files);

struct SplitRequest {
  std::optional<std::string> stated;  // by the user
  std::vector<std::string> usual;     // otherwise, the first of these that there is
  std::string option;                 // by which the user states one
};

class DataSetFolder {
 public:
  // `files` lie below the folder.
  DataSetFolder(Path folder, const std::vector<Path>& files);

  // Whether it has Parquet, Arrow or MDS files, or a README that maps its splits. Otherwise it may be any folder of
  // text.
  bool is_evident() const { return is_evident_; }
  // Those of its README that are there. Several mean that none is the default, and that all are read.
  const std::vector<std::string>& subsets() const { return card_.subsets; }
  const ClassNamesByColumn& class_names() const { return card_.class_names; }

  // Those of every split. It adds the other files to `left_out`.
  const std::vector<Path>& all_files(FilesByKind& left_out) const;
  // The same for one split. One that is not there is refused, with those that are.
  std::vector<Path> files_of(const SplitRequest& request, FilesByKind& left_out) const;

 private:
  std::vector<Path> in_split(const std::string& split) const;
  std::vector<Path> without_split(const SplitRequest& request) const;
  [[noreturn]] void refuse(const SplitRequest& request) const;
  Path within(const Path& file) const { return file.lexically_relative(folder_); }

  Path folder_;
  bool is_evident_ = false;
  std::vector<Path> data_;
  FilesByKind others_;
  DataCard card_;
};

}  // namespace bert
