#include "job/lease.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cluster/host.h"
#include "core/errors.h"
#include "core/folders.h"
#include "core/json.h"
#include "core/log.h"
#include "core/optional_reads.h"
#include "core/periodic.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

constexpr double kBeatSeconds = 2;
constexpr double kStaleSeconds = 30;

// Empty if the file has gone, or is another user's. Opening it also makes NFS fetch its time afresh.
std::string first_line_of(const Path& path) {
  const std::string text = unless_bad_input([&] { return read_file(path, 1 << 20); });
  return text.substr(0, text.find('\n'));
}

std::optional<fs::file_time_type> last_touch_of(const Path& path) {
  std::error_code error;
  fs::file_time_type time;
  with_retries([&] {
    time = fs::last_write_time(path, error);
    if (is_storage_errno(error.value())) cannot_read(path, error.value());
  });
  return error ? std::nullopt : std::optional(time);
}

// False if another job was first.
bool create_exclusively(const Path& path) {
  bool is_created = false;
  with_retries([&] {
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0 && errno != EEXIST) cannot_write(path, errno);
    is_created = descriptor >= 0;
    if (is_created) ::close(descriptor);
  });
  return is_created;
}

}  // namespace

Lease::~Lease() {
  heartbeat_ = {};
  try {
    if (is_held()) fs::remove(path_of(number_));
  } catch (const std::exception& error) {
    log::warn("the lease was left to lapse ({})", error.what());
  }
}

Path Lease::path_of(int64_t number) const { return folder_ / fmt::format("lease-{}.json", number); }

int64_t Lease::highest_number() const {
  int64_t highest = 0;
  for (const Path& path : list_folder(folder_)) {
    const std::string name = path.filename().string();
    const int64_t number = std::atoi(name.c_str() + name.find('-') + 1);
    if (name == path_of(number).filename()) highest = std::max(highest, number);
  }
  return highest;
}

bool Lease::holder_is_gone(int64_t number) {
  const Path path = path_of(number);
  Json holder = try_parse_json(first_line_of(path));
  if (!holder.is_object()) holder = Json::object();  // killed as it wrote
  const std::optional<fs::file_time_type> touch = last_touch_of(path);
  const bool is_local = holder["namespace"] == host::process_namespace() && holder["pid"].is_number_integer();
  if (!touch || (is_local && holder["started"] != host::process_start(holder["pid"]))) return true;
  const fs::file_time_type touched = *touch;

  if (!sighting_ || sighting_->number != number) {
    sighting_ = {number, touched};
    log::info("{} exists: checking whether its job still runs", path.string());
  }
  const double watched = sighting_->since.seconds();
  // A local holder gets a moment, since ranks outlive a killed launcher by a little.
  if (is_local ? watched > kBeatSeconds : touched != sighting_->touched) {
    reject(
        "{} is in use by another job (process {} on {}). Let it end, pause it with a STOP file there, or choose "
        "another output_dir. If this job was meant to be one of its ranks, the launcher and the MPI do not match",
        folder_.string(), holder["pid"].dump(), holder["host"].dump());
  }
  // The hosts' clocks may differ, so the file's age only shortens the watch.
  const double age = std::chrono::duration<double>(fs::file_time_type::clock::now() - touched).count();
  return watched > (age > kStaleSeconds ? 3 * kBeatSeconds : kStaleSeconds);
}

bool Lease::try_acquire() {
  const int64_t highest = highest_number();
  if (highest > 0 && !holder_is_gone(highest)) return false;
  const Path path = path_of(highest + 1);
  content_ = json_line({{"host", host::name()},
                        {"pid", getpid()},
                        {"started", host::process_start(getpid())},
                        {"namespace", host::process_namespace()}});
  if (!create_exclusively(path)) return false;
  with_retries([&] { OutputFile(path).write(content_ + "\n"); });
  number_ = highest + 1;
  std::error_code ignored;
  for (int64_t old = highest; old > 0 && fs::remove(path_of(old), ignored);) --old;
  heartbeat_ = run_every(kBeatSeconds, [path] { ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0); });
  return true;
}

bool Lease::is_held() const {
  return number_ > 0 && first_line_of(path_of(number_)) == content_ && !is_file(path_of(number_ + 1));
}

void Lease::require_held() const {
  if (is_held()) return;
  reject(
      "{} is gone: another job has taken over while this one stood still, or the folder was removed. This job ends "
      "without writing more",
      path_of(number_).string());
}

}  // namespace bert
