// A library that the tests preload to make chosen calls fail. `fault` in jobs.py sets its variables.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

long number(const char* name) { return std::atol(std::string(setting(name)).c_str()); }

bool is_chosen(std::string_view call) {
  const std::string_view rank = setting(std::getenv("PMI_RANK") != nullptr ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK");
  return (" " + std::string(setting("FAULT_CALLS")) + " ").find(" " + std::string(call) + " ") != std::string::npos &&
         std::string_view(program_invocation_short_name).starts_with("bert_") &&
         (setting("FAULT_RANK").empty() || setting("FAULT_RANK") == rank);
}

// Returns true if the call must now go wrong.
bool strikes(std::string_view call, std::string_view path = "") {
  static std::atomic<long> calls = 0;
  if (!is_chosen(call) || path.find(setting("FAULT_PATH")) == std::string_view::npos) return false;
  const long since_first = ++calls - number("FAULT_FIRST");
  if (since_first < 0 || since_first >= number("FAULT_TIMES")) return false;
  if (!setting("FAULT_MARK").empty()) mknod(std::getenv("FAULT_MARK"), S_IFREG | 0600, 0);
  if (number("FAULT_SIGNAL") != 0) kill(getpid(), static_cast<int>(number("FAULT_SIGNAL")));
  if (number("FAULT_SLEEP_MS") != 0) usleep(1000 * number("FAULT_SLEEP_MS"));
  errno = static_cast<int>(number("FAULT_ERRNO"));
  return errno != 0;
}

bool strikes(std::string_view call, int descriptor) {
  if (!is_chosen(call)) return false;
  std::array<char, 4096> path{};
  return readlink(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), path.data(), path.size() - 1) > 0 &&
         strikes(call, path.data());
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

extern "C" {

ssize_t write(int file, const void* data, size_t bytes) {
  return strikes("write", file) ? -1 : REAL(write)(file, data, bytes);
}
ssize_t pread(int file, void* data, size_t bytes, off_t offset) {
  return strikes("pread", file) ? -1 : REAL(pread)(file, data, bytes, offset);
}
// Some builds of HDF5 call it by this name.
ssize_t pread64(int file, void* data, size_t bytes, off_t offset) { return pread(file, data, bytes, offset); }
ssize_t read(int file, void* data, size_t bytes) { return strikes("read", file) ? -1 : REAL(read)(file, data, bytes); }
int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const bool reads = (flags & O_ACCMODE) == O_RDONLY;
  return reads && strikes("open", path) ? -1 : REAL(open)(path, flags, mode);
}
int stat(const char* path, struct stat* status) noexcept {
  return strikes("stat", path) ? -1 : REAL(stat)(path, status);
}
int lstat(const char* path, struct stat* status) noexcept {
  return strikes("stat", path) ? -1 : REAL(lstat)(path, status);
}
int fstat(int file, struct stat* status) noexcept { return strikes("stat", file) ? -1 : REAL(fstat)(file, status); }
int access(const char* path, int mode) noexcept { return strikes("stat", path) ? -1 : REAL(access)(path, mode); }
dirent* readdir(DIR* folder) { return strikes("readdir", dirfd(folder)) ? nullptr : REAL(readdir)(folder); }
int fsync(int file) { return strikes("fsync", file) ? -1 : REAL(fsync)(file); }
int close(int file) {
  const int reason = strikes("close", file) ? errno : 0;
  const int result = REAL(close)(file);  // Linux frees the descriptor even when it reports an error
  if (reason != 0) errno = reason;
  return reason != 0 ? -1 : result;
}
int flock(int file, int operation) { return strikes("flock", file) ? -1 : REAL(flock)(file, operation); }
int mkdir(const char* path, mode_t mode) { return strikes("mkdir", path) ? -1 : REAL(mkdir)(path, mode); }
int rename(const char* from, const char* to) noexcept { return strikes("rename", to) ? -1 : REAL(rename)(from, to); }
int unlinkat(int folder, const char* name, int flags) noexcept {
  return strikes("unlinkat", folder) ? -1 : REAL(unlinkat)(folder, name, flags);
}
int remove(const char* path) noexcept { return strikes("remove", path) ? -1 : REAL(remove)(path); }

// Every CPU kernel starts with this.
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  strikes("compute");
  static const auto real = REAL(GOMP_parallel);
  real(body, data, threads, flags);
}

// Going wrong is a sum that differs on this rank.
int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm ranks,
                   MPI_Request* request) {
  const bool corrupts = strikes("allreduce");
  const int result = REAL(MPI_Iallreduce)(in, out, count, type, op, ranks, request);
  if (!corrupts) return result;
  REAL(MPI_Wait)(request, MPI_STATUS_IGNORE);
  static_cast<float*>(out)[count / 2] += 1;
  return result;
}
}
