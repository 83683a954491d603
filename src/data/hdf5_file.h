// Reads integer datasets from an HDF5 file.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/files.h"

namespace bert {

// Rows of integers, which may differ in length.
struct Table {
  std::span<const int32_t> operator[](int64_t row) const {
    return std::span(values).subspan(starts[row], starts[row + 1] - starts[row]);
  }

  std::vector<int32_t> values;
  std::vector<size_t> starts;  // and last their end
};

// Read-only access to the integer datasets at a file's root, without file locks. Any thread may use one.
// A fault of the file system is retried, and then thrown as a StorageFault. Any other failure is bad input.
class Hdf5File {
 public:
  static std::string library_version();

  explicit Hdf5File(const Path& path);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  const Path& path() const { return path_; }
  bool has(const char* dataset) const;
  // Whether each element is itself a row, of its own length.
  bool is_ragged(const char* dataset) const;
  // Also checks that the dataset holds integers or ragged rows of them, and that its compression can be read.
  std::vector<int64_t> shape(const char* dataset, bool ragged = false) const;
  // A string or number at the root, as text. Empty if there is none.
  std::string attribute(const char* name) const;
  // Whole rows. Values beyond the type's range are clamped.
  template <class Integer = int32_t>
  std::vector<Integer> read_rows(const char* dataset, int64_t first, int64_t count) const;
  Table read_table(const char* dataset, int64_t first, int64_t count) const;

 private:
  // Runs `work` on the open file, under the library's lock.
  template <class Work>
  auto reading(const Work& work) const;

  Path path_;
  mutable int64_t file_ = -1;  // opened again after a fault
};

}  // namespace bert
