#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// Read-only access to the integer datasets at a file's root, without file locks. Any thread may use one.
// Every failure is bad input that names the file.
class Hdf5File {
 public:
  static std::string library_version();

  explicit Hdf5File(const Path& path);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  bool has(const char* dataset) const;
  // Also checks that the dataset holds integers, and that its compression can be read.
  std::vector<int64_t> shape(const char* dataset) const;
  // Whole rows. Values beyond 32 bits are clamped.
  std::vector<int32_t> read_rows(const char* dataset, int64_t first, int64_t count) const;

 private:
  Path path_;
  int64_t file_;
};

}  // namespace bert
