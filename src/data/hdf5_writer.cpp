#include "data/hdf5_writer.h"

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/errors.h"
#include "data/hdf5_library.h"

namespace bert {

using hdf5::Handle;
using hdf5::LibraryLock;

namespace {

hid_t native_type(Hdf5Writer::Type type) {
  return std::array{H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_INT32, H5T_NATIVE_INT64}.at(
      static_cast<size_t>(type));
}

}  // namespace

int64_t Hdf5Writer::checked(int64_t result) const {
  if (result >= 0) return result;
  const std::string reason = std::generic_category().message(errno);
  fail("cannot write {}: {} ({}). Check the folder's permissions, free space and quota", path_.string(), reason,
       hdf5::last_cause());
}

Hdf5Writer::Hdf5Writer(const Path& path) : path_(path) {
  const LibraryLock lock;
  const Handle creation(H5Pcreate(H5P_FILE_CREATE));
  H5Pset_obj_track_times(creation, false);
  file_ = checked(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation, H5P_DEFAULT));
}

Hdf5Writer::~Hdf5Writer() {
  const LibraryLock lock;
  if (file_ >= 0) H5Fclose(file_);
}

void Hdf5Writer::put_attribute(const char* name, int64_t type, const void* value) {
  const Handle attribute(
      checked(H5Acreate2(file_, name, type, Handle(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT)));
  checked(H5Awrite(attribute, type, value));
}

void Hdf5Writer::set_attribute(const char* name, const std::string& text) {
  const LibraryLock lock;
  const Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, text.size() + 1);
  put_attribute(name, type, text.c_str());
}

void Hdf5Writer::set_attribute(const char* name, int64_t number) {
  const LibraryLock lock;
  put_attribute(name, H5T_NATIVE_INT64, &number);
}

void Hdf5Writer::create(const char* dataset, Type type, const std::vector<int64_t>& shape) {
  const LibraryLock lock;
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_obj_track_times(creation, false);
  const Handle data(checked(H5Dcreate2(file_, dataset, native_type(type), space, H5P_DEFAULT, creation, H5P_DEFAULT)));
}

void Hdf5Writer::write_rows(const char* dataset, int64_t first, int64_t count, const void* values,
                            std::optional<Type> type) {
  const LibraryLock lock;
  const Handle data(checked(H5Dopen2(file_, dataset, H5P_DEFAULT)));
  const Handle file_space(H5Dget_space(data));
  const Handle memory_space(hdf5::select_rows(file_space, first, count));
  const Handle memory_type(type ? H5Tcopy(native_type(*type)) : H5Dget_type(data));
  checked(H5Dwrite(data, memory_type, memory_space, file_space, H5P_DEFAULT, values));
  checked(H5Dflush(data));  // or else closing it would write, and a failure there would go unseen
}

void Hdf5Writer::finish() {
  {
    const LibraryLock lock;
    checked(H5Fclose(std::exchange(file_, -1)));
  }
  OutputFile(path_, OutputFile::Mode::append).finish();
}

}  // namespace bert
