// What this rank is doing, and whether it is making progress. The watchdog reads this from its own thread, and ends a
// rank whose count of ticks stands still.
#pragma once

#include <atomic>
#include <cstdint>

namespace bert::progress {

inline std::atomic<uint64_t> ticks = 0;
inline std::atomic<const char*> stage = "starting";
inline std::atomic<bool> is_waiting = false;

inline void tick() { ticks.fetch_add(1, std::memory_order_relaxed); }

// `name` is a literal that follows "while", such as "reading data".
inline void enter(const char* name) {
  stage = name;
  tick();
}

// Marks a wait for other ranks, so that a stall is not blamed on this one.
class Waiting {
 public:
  Waiting() : was_waiting_(is_waiting.exchange(true)) {}
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() {
    is_waiting = was_waiting_;
    tick();
  }

 private:
  bool was_waiting_;
};

}  // namespace bert::progress
