#include "data/hdf5_library.h"

#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "core/storage_faults.h"

namespace bert::hdf5 {
namespace {

// Many cluster file systems have no flock. Every version of HDF5 reads this variable, and lets it win over
// H5Pset_file_locking, which 1.12.0 lacks. It is set before main(), while there is one thread.
[[maybe_unused]] const int locking_is_off = setenv("HDF5_USE_FILE_LOCKING", "FALSE", /*overwrite=*/1);

}  // namespace

herr_t note_storage_errno(hid_t stack, void* number) {
  // A damaged file can ask for any amount of memory, so a lack of that is no sign.
  if (is_storage_errno(errno) && errno != ENOMEM) *static_cast<int*>(number) = errno;
  // HDF5's clean-up may have changed errno, but most of its messages quote it. The other words differ between versions.
  const auto look = [](unsigned /*depth*/, const H5E_error2_t* error, void* found) -> herr_t {
    constexpr std::string_view kMark = "errno = ";
    const std::string_view text = error->desc != nullptr ? error->desc : "";
    const size_t at = text.rfind(kMark);
    const int reason = at != std::string_view::npos ? std::atoi(error->desc + at + kMark.size()) : 0;
    if (is_storage_errno(reason)) *static_cast<int*>(found) = reason;
    return 0;
  };
  return H5Ewalk2(stack, H5E_WALK_UPWARD, look, number);
}

}  // namespace bert::hdf5
