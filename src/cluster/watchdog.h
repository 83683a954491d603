// Ends a job that hangs, and names the rank at fault, so that it does not burn the rest of its allocation.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/files.h"

namespace bert {

class World;

// Ends the process with status 4 when it has made no progress (core/progress.h) for the timeout.
//
// A stalled job cannot use MPI to find the rank at fault. So each rank that has stood still for half the timeout leaves
// a note in a shared folder, and at the timeout the ranks that left none, or that are not waiting, are named.
class Watchdog {
 public:
  using Listener = std::function<void(const std::string& message)>;

  // `folder` may be empty, and then a rank can speak only for itself.
  Watchdog(std::string program, double timeout_seconds, Path folder);
  ~Watchdog();

  // All ranks call this together, once MPI has started.
  void meet(const World& world);
  // Called on the watchdog's thread, in the one rank that reports the stall.
  void set_listener(Listener listener);
  // For the rank that holds the folder's lease.
  void remove_notes_of_earlier_jobs() const;

 private:
  void look();
  Path note_path(size_t rank) const;
  void remove_note();
  [[noreturn]] void end_job();

  std::string program_;
  double timeout_seconds_;
  Path folder_;
  std::mutex mutex_;  // guards the members below
  std::string job_;   // keeps an earlier job's notes from being read
  size_t rank_ = 0;
  std::vector<std::string> hosts_;  // by rank; empty until MPI has started
  Listener listener_;
  uint64_t seen_ticks_ = 0;
  double still_seconds_ = 0;
  bool left_note_ = false;
  std::jthread thread_;
};

}  // namespace bert
