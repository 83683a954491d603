// Tells a fault of the file system, which may pass, from a mistake of the user's, and tries again after the first kind.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "core/exit_status.h"

namespace bert {

// A file could not be read or written. That says nothing of its bytes, and a later job may succeed.
class StorageFault : public Error {
 public:
  explicit StorageFault(const std::string& message) : Error(ExitStatus::failure, message) {}
};

// The user may not read a file. That says nothing of its bytes either.
class AccessDenied : public Error {
 public:
  explicit AccessDenied(const std::string& message) : Error(ExitStatus::bad_input, message) {}
};

// Whether this errno is the file system's fault, as EIO and ESTALE are, and not that of a path or its permissions.
bool is_storage_errno(int number);

// These throw what suits the errno. A failed write is never bad input, since a run has checked its folder by then.
[[noreturn]] void cannot_read(const std::filesystem::path& path, int number);
[[noreturn]] void cannot_write(const std::filesystem::path& path, int number);

// Runs `work`. If it fails, it is run again at once and after 1, 2 and 4 s: quotas and network file systems often
// recover. Within another such call it is run once, so that the waits do not multiply.
void with_retries(const std::function<void()>& work);

}  // namespace bert
