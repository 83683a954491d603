#include "corpus/standard_input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/errors.h"
#include "core/log.h"
#include "corpus/output_folder.h"
#include "corpus/team.h"
#include "io/stand_ins.h"

namespace bert {
namespace {

constexpr const char* kInputDevice = "/dev/stdin";

void copy_standard_input(const Path& path, const Worker& worker) {
  OutputFile file(path);
  std::string bytes(1 << 20, '\0');
  for (ssize_t got = -1; got != 0; worker.count_done(0)) {
    // The program before ours may be silent for any time, which is no stall.
    if (pollfd input{STDIN_FILENO, POLLIN}; ::poll(&input, 1, 200) <= 0) continue;
    got = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (got < 0 && errno != EINTR && errno != EAGAIN) cannot_read(kInputDevice, errno);
    if (got > 0) file.write(bytes.data(), got);
  }
}

bool replace_standard_input(const Path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY);
  if (descriptor <= STDIN_FILENO) return descriptor == STDIN_FILENO;
  ::dup2(descriptor, STDIN_FILENO);
  ::close(descriptor);
  return true;
}

}  // namespace

SavedStandardInput::SavedStandardInput(const World& world, const std::vector<std::string>& paths, const Path& output,
                                       std::vector<Path>& files)
    : is_used_(std::ranges::count(paths, kStandardInput) > 0) {
  if (!is_used_) return;
  const Path copy = OutputFolder::work_folder_of(output) / ".spool-input";
  if (::isatty(STDIN_FILENO) != 0) log::info("reading the terminal until Ctrl-D");
  run_team(world, 1, "reading standard input", 1, [&](const Worker& worker) {
    if (world.rank() == 0) copy_standard_input(copy, worker);
  });
  world.together([&] {
    if (!replace_standard_input(copy)) cannot_read(copy, errno);
    refuse_stand_in(kInputDevice);
  });
  std::ranges::replace(files, Path(kStandardInput), Path(kInputDevice));
}

// NFS cannot remove a folder while a file in it is open.
SavedStandardInput::~SavedStandardInput() {
  if (is_used_) replace_standard_input("/dev/null");
}

}  // namespace bert
