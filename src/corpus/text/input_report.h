// Collects what was found while reading text, such as layouts and invalid bytes, to be logged once at the end.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/files.h"

namespace bert {

// What was met while reading.
struct InputReport {
  void note_invalid(const Path& file, int64_t bytes);
  void add(const InputReport& other);
  void log() const;

  std::map<std::string, int64_t> files_by_form;
  std::map<std::string, int64_t> invalid_bytes_by_file;
};

}  // namespace bert
