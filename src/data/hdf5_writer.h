// Writes integer datasets to an HDF5 file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// A new HDF5 file of integer datasets, whose bytes depend only on what is written. Any thread may use one.
class Hdf5Writer {
 public:
  enum class Type { uint8, uint16, int32, int64 };

  explicit Hdf5Writer(const Path& path);
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;
  ~Hdf5Writer();

  void set_attribute(const char* name, const std::string& text);
  void set_attribute(const char* name, int64_t number);
  void create(const char* dataset, Type type, const std::vector<int64_t>& shape);
  // Without a `type`, the values have the dataset's own.
  void write_rows(const char* dataset, int64_t first, int64_t count, const void* values,
                  std::optional<Type> type = std::nullopt);
  const Path& path() const { return path_; }
  // Closes and syncs the file.
  void finish();

 private:
  int64_t checked(int64_t result) const;
  void put_attribute(const char* name, int64_t type, const void* value);

  Path path_;
  int64_t file_ = -1;
};

}  // namespace bert
