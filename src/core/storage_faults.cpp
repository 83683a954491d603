#include "core/storage_faults.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <system_error>
#include <thread>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"

namespace bert {
namespace {

thread_local bool is_within_retries = false;

struct RetryScope {
  RetryScope() { is_within_retries = true; }
  RetryScope(const RetryScope&) = delete;
  RetryScope& operator=(const RetryScope&) = delete;
  ~RetryScope() { is_within_retries = false; }
};

// Returns the fault's message, or nothing if there was none.
std::optional<std::string> attempt(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const StorageFault& fault) {
    return fault.what();
  } catch (const std::filesystem::filesystem_error& fault) {
    return fmt::format("cannot use {}: {}. Check the folder's permissions, free space and quota",
                       fault.path1().string(), fault.code().message());
  }
}

}  // namespace

bool is_storage_errno(int number) {
  constexpr std::array kUsers = {ENOENT, ENOTDIR, EISDIR, EACCES, EPERM, EROFS, ELOOP, ENAMETOOLONG, EINVAL, ENXIO};
  return number != 0 && std::ranges::count(kUsers, number) == 0;
}

void cannot_read(const std::filesystem::path& path, int number) {
  const std::string what = fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(number));
  if (is_storage_errno(number)) {
    throw StorageFault(what + ". The file system is at fault: run the same command again when it has recovered");
  }
  const std::string message =
      what + ". Check the path and its permissions; relative paths start at the working directory";
  if (number == EACCES || number == EPERM) throw AccessDenied(message);
  reject("{}", message);
}

void cannot_write(const std::filesystem::path& path, int number) {
  throw StorageFault(fmt::format("cannot write {}: {}. Check the folder's permissions, free space and quota",
                                 path.string(), std::generic_category().message(number)));
}

void with_retries(const std::function<void()>& work) {
  if (is_within_retries) return work();
  const RetryScope scope;
  std::optional<std::string> fault = attempt(work);
  for (const int seconds : {0, 1, 2, 4}) {
    if (!fault) return;
    log::warn("{}. Trying again {}", fault->substr(0, fault->rfind(". ")),
              seconds > 0 ? fmt::format("in {} s", seconds) : "now");
    for (int tenth = 0; tenth < 10 * seconds; ++tenth, progress::tick()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    fault = attempt(work);
  }
  if (fault) throw StorageFault(*fault);
}

}  // namespace bert
