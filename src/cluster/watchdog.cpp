#include "cluster/watchdog.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "cluster/host.h"
#include "cluster/world.h"
#include "core/periodic.h"
#include "core/progress.h"
#include "core/text.h"

namespace bert {
namespace {

constexpr double kLookSeconds = 0.1;
constexpr int kReportSeconds = 10;
constexpr const char* kNotesFolder = ".stalled-ranks";
constexpr std::string_view kWaiting = "waiting ";

struct Verdict {
  std::string text;
  size_t reporter;
};

// `notes` is by rank, and empty for a rank that left none.
Verdict judge(const std::vector<std::string>& notes, const std::vector<std::string>& hosts) {
  const size_t reporter = std::ranges::find_if_not(notes, &std::string::empty) - notes.begin();
  std::vector<std::string> faults;
  for (size_t rank = 0; rank < notes.size(); ++rank) {
    if (notes[rank].starts_with(kWaiting)) continue;
    faults.push_back(fmt::format("rank {} on {} {}", rank, hosts[rank],
                                 notes[rank].empty() ? "does not answer (frozen or dead)" : "is " + notes[rank]));
  }
  if (faults.empty()) {
    faults.emplace_back(
        "no rank is busy, so a GPU or the network has stalled (on a workstation try NCCL_P2P_DISABLE=1; "
        "NCCL_DEBUG=INFO shows more)");
  } else if (const size_t count = faults.size(); count > 4) {
    faults.resize(3);
    faults.push_back(fmt::format("so with {} more ranks", count - 3));
  }
  if (notes[reporter].starts_with(kWaiting)) {
    faults.push_back(fmt::format("rank {} on {} is {}", reporter, hosts[reporter], notes[reporter]));
  }
  return {join(faults, "; "), reporter};
}

std::string own_note() {
  return fmt::format("{}while {}", progress::is_waiting ? kWaiting : "stuck ", progress::stage.load());
}

}  // namespace

Watchdog::Watchdog(std::string program, double timeout_seconds, Path folder)
    : program_(std::move(program)),
      timeout_seconds_(timeout_seconds),
      folder_(std::move(folder)),
      thread_(run_every(kLookSeconds, [this] { look(); })) {}

Watchdog::~Watchdog() {
  thread_ = {};
  remove_note();
}

void Watchdog::meet(const World& world) {
  std::vector<std::string> hosts = world.gather(world.host());
  std::string job = world.from_root([] { return fmt::format("{}-{}", std::time(nullptr), getpid()); });
  const std::lock_guard lock(mutex_);
  rank_ = world.rank();
  hosts_ = std::move(hosts);
  job_ = std::move(job);
}

void Watchdog::set_listener(Listener listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

void Watchdog::remove_notes_of_earlier_jobs() const {
  std::error_code ignored;
  for (const Path& job : std::filesystem::directory_iterator(folder_ / kNotesFolder, ignored)) {
    if (job.filename() != job_) std::filesystem::remove_all(job, ignored);
  }
  ::rmdir((folder_ / kNotesFolder).c_str());
}

Path Watchdog::note_path(size_t rank) const { return folder_ / kNotesFolder / job_ / fmt::format("rank-{}", rank); }

void Watchdog::remove_note() {
  if (!std::exchange(left_note_, false)) return;
  ::unlink(note_path(rank_).c_str());
  // Only the last rank out succeeds.
  ::rmdir(note_path(rank_).parent_path().c_str());
  ::rmdir((folder_ / kNotesFolder).c_str());
}

void Watchdog::look() {
  const std::lock_guard lock(mutex_);
  // Looks are counted, not the clock, so that a job that was suspended as a whole goes on.
  const uint64_t ticks = progress::ticks;
  still_seconds_ = std::exchange(seen_ticks_, ticks) == ticks ? still_seconds_ + kLookSeconds : 0;
  if (still_seconds_ >= timeout_seconds_) end_job();
  if (still_seconds_ == 0) remove_note();
  if (still_seconds_ < timeout_seconds_ / 2 || left_note_ || hosts_.size() < 2 || folder_.empty()) return;
  left_note_ = true;
  // On a thread of its own, since the file system may be what has stalled.
  std::thread([path = note_path(rank_), note = own_note()] {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    std::ofstream(path) << note;
  }).detach();
}

void Watchdog::end_job() {
  const auto say = [this](const std::string& what) {
    std::string message = fmt::format(
        "no progress for {} s: {}. Run the same command to resume, or raise timeout_seconds if it is only slow",
        timeout_seconds_, what);
    std::fputs(fmt::format("ERROR ({}, watchdog): {}\n", program_, printable(message)).c_str(), stderr);
    return message;
  };
  std::string text = hosts_.empty() ? fmt::format("a rank on {} is waiting for the others to start", host::name())
                                    : fmt::format("rank {} on {} is {}", rank_, hosts_[rank_], own_note());
  // For when the file system does not answer, or the rank that was to report does not.
  std::thread([say, text] {
    std::this_thread::sleep_for(std::chrono::seconds(kReportSeconds));
    say(text);
    std::_Exit(static_cast<int>(ExitStatus::lost_rank));
  }).detach();

  if (left_note_) {
    std::vector<std::string> notes(hosts_.size());
    for (size_t rank = 0; rank < notes.size(); ++rank) std::getline(std::ifstream(note_path(rank)), notes[rank]);
    notes[rank_] = own_note();
    const Verdict verdict = judge(notes, hosts_);
    while (verdict.reporter != rank_) pause();
    text = verdict.text;
  }
  const std::string message = say(text);
  if (listener_) listener_(message);
  std::_Exit(static_cast<int>(ExitStatus::lost_rank));
}

}  // namespace bert
