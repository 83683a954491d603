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
  // `warning` follows the file's name. Of the files that earn the same one, the first is named.
  void note_warning(const Path& file, const std::string& warning);
  void add(const InputReport& other);
  void log(const TextInput& input = {}) const;

  std::map<std::string, int64_t> files_by_form;
  std::map<std::string, int64_t> invalid_bytes_by_file;
  std::map<std::string, std::string> file_by_warning;
  bool has_json = false;
};

}  // namespace bert
