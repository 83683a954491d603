// Collects what was found while reading text, such as layouts and invalid bytes, to be logged once at the end.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/files.h"
#include "corpus/text/text_input.h"

namespace bert {

// What was met while reading.
struct InputReport {
  void note_invalid(const Path& file, int64_t bytes);
  void note_rows(const Path& file, int64_t filled, int64_t null, int64_t empty);
  // `warning` follows the file's name. Of the files that earn the same one, the first is named.
  void note_warning(const Path& file, const std::string& warning);
  void add(const InputReport& other);
  void log(const TextInput& input = {}) const;

  std::map<std::string, int64_t> files_by_form;
  std::map<std::string, int64_t> invalid_bytes_by_file;
  std::map<std::string, std::string> file_by_warning;
  int64_t rows = 0;  // of tables, with the next two kinds
  int64_t null_rows = 0;
  int64_t empty_rows = 0;
  std::string first_with_null;  // or with an empty row
  bool has_table = false;
  bool has_csv = false;
};

}  // namespace bert
