// Wraps the parts of HDF5's C interface that both our reader and our writer need.
#pragma once

#include <hdf5.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <string>
#include <vector>

namespace bert::hdf5 {

// HDF5 calls this when any of its functions fails. `number` is an int, which gets the errno of a storage fault.
herr_t note_storage_errno(hid_t stack, void* number);

// Most builds of HDF5 are not thread-safe, and those that are keep their error settings per thread.
class LibraryLock {
 public:
  LibraryLock() : lock_(mutex()) {
    H5dont_atexit();  // its clean-up can crash on a file that a full disk kept from closing
    H5Eset_auto2(H5E_DEFAULT, note_storage_errno, &storage_errno_);
    errno = 0;
  }
  LibraryLock(const LibraryLock&) = delete;
  LibraryLock& operator=(const LibraryLock&) = delete;
  ~LibraryLock() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

  // Of a fault of the file system under any call that failed while this was held, or else 0.
  int storage_errno() const { return storage_errno_; }

 private:
  static std::mutex& mutex() {
    static std::mutex shared;
    return shared;
  }
  std::lock_guard<std::mutex> lock_;
  mutable int storage_errno_ = 0;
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
inline std::string last_cause() {
  std::string cause = "no cause given";
  const auto take_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &cause);
  return cause.substr(0, cause.find('\n'));
}

inline std::vector<hsize_t> extents_of(hid_t space) {
  std::vector<hsize_t> extents(std::max(0, H5Sget_simple_extent_ndims(space)));
  H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  return extents;
}

// Selects whole rows in a dataset's space, and returns a new space of their shape.
inline hid_t select_rows(hid_t file_space, int64_t first, int64_t count) {
  std::vector<hsize_t> extents = extents_of(file_space);
  std::vector<hsize_t> start(extents.size(), 0);
  start.at(0) = first;
  extents.at(0) = count;
  H5Sselect_hyperslab(file_space, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr);
  return H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr);
}

}  // namespace bert::hdf5
