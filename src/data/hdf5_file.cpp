#include "data/hdf5_file.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "core/errors.h"

namespace bert {
namespace {

// Most builds of HDF5 are not thread-safe, and those that are keep their error settings per thread.
class LibraryLock {
 public:
  LibraryLock() : lock_(mutex()) { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

 private:
  static std::mutex& mutex() {
    static std::mutex shared;
    return shared;
  }
  std::lock_guard<std::mutex> lock_;
};

// Any kind of HDF5 identifier.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// The innermost cause of the call that just failed.
std::string last_cause() {
  std::string cause = "no cause given";
  const auto take_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &cause);
  return cause.substr(0, cause.find('\n'));
}

hid_t open_dataset(hid_t file, const char* name, const Path& path) {
  const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
  if (dataset < 0) reject("{}: cannot open {} ({}). Copy or make the shard again", path.string(), name, last_cause());
  return dataset;
}

std::vector<hsize_t> extents_of(hid_t space) {
  std::vector<hsize_t> extents(std::max(0, H5Sget_simple_extent_ndims(space)));
  H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  return extents;
}

void require_readable_filters(hid_t dataset, const char* name, const Path& path) {
  const Handle properties(H5Dget_create_plist(dataset));
  for (int index = 0; index < H5Pget_nfilters(properties); ++index) {
    std::array<char, 64> filter_name{};
    const H5Z_filter_t filter =
        H5Pget_filter2(properties, index, nullptr, nullptr, nullptr, filter_name.size(), filter_name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    reject(
        "{}: {} is compressed with {} (filter {}), which this HDF5 library cannot read. Write the shard again with "
        "h5py's compression='gzip'",
        path.string(), name, filter_name.data(), filter);
  }
}

}  // namespace

std::string Hdf5File::library_version() {
  std::array<unsigned, 3> parts{};
  H5get_libversion(&parts[0], &parts[1], &parts[2]);
  return fmt::format("{}.{}.{}", parts[0], parts[1], parts[2]);
}

Hdf5File::Hdf5File(const Path& path) : path_(path) {
  const InputFile readable(path);  // gives the plainer message for a missing or forbidden file
  const LibraryLock lock;
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(access, false, true);  // many cluster file systems have no flock
  file_ = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
  if (file_ < 0) {
    reject("{} is truncated or is not an HDF5 file ({}). Copy the shard again, or leave it out", path.string(),
           last_cause());
  }
}

Hdf5File::~Hdf5File() {
  const LibraryLock lock;
  H5Fclose(file_);
}

bool Hdf5File::has(const char* dataset) const {
  const LibraryLock lock;
  return H5Lexists(file_, dataset, H5P_DEFAULT) > 0;
}

std::vector<int64_t> Hdf5File::shape(const char* dataset) const {
  const LibraryLock lock;
  const Handle data(open_dataset(file_, dataset, path_));
  // h5py stores booleans as an enumeration.
  const H5T_class_t kind = H5Tget_class(Handle(H5Dget_type(data)));
  if (kind != H5T_INTEGER && kind != H5T_ENUM) {
    reject("{}: {} does not hold plain integers. Write it as a fixed-width int32 array", path_.string(), dataset);
  }
  require_readable_filters(data, dataset, path_);
  const std::vector<hsize_t> extents = extents_of(Handle(H5Dget_space(data)));
  return {extents.begin(), extents.end()};
}

std::vector<int32_t> Hdf5File::read_rows(const char* dataset, int64_t first, int64_t count) const {
  const LibraryLock lock;
  const Handle data(open_dataset(file_, dataset, path_));
  const Handle file_space(H5Dget_space(data));
  std::vector<hsize_t> extents = extents_of(file_space);
  std::vector<hsize_t> start(extents.size(), 0);
  start.at(0) = first;
  extents.at(0) = count;
  H5Sselect_hyperslab(file_space, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr);
  const Handle memory_space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));

  // Read in the file's own type and convert afterwards: converting while reading inflates a large chunk many times.
  const Handle stored_type(H5Dget_type(data));
  const size_t values = H5Sget_simple_extent_npoints(memory_space);
  std::vector<int32_t> rows(values * ((H5Tget_size(stored_type) + 3) / 4));
  if (values == 0) return rows;
  if (H5Dread(data, stored_type, memory_space, file_space, H5P_DEFAULT, rows.data()) < 0 ||
      H5Tconvert(stored_type, H5T_NATIVE_INT32, values, rows.data(), nullptr, H5P_DEFAULT) < 0) {
    reject("{}: rows {} to {} of {} are damaged ({}). Copy or make the shard again", path_.string(), first,
           first + count - 1, dataset, last_cause());
  }
  rows.resize(values);
  return rows;
}

}  // namespace bert
