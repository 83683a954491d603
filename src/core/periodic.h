// Background work at a fixed interval, such as the lease's heartbeat.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace bert {

// A thread that calls `work` every so often, until it is destroyed. `work` must not throw.
inline std::jthread run_every(double seconds, std::function<void()> work) {
  return std::jthread([seconds, work = std::move(work)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (
        !stopped.wait_for(lock, stop, std::chrono::duration<double>(seconds), [&] { return stop.stop_requested(); })) {
      work();
    }
  });
}

}  // namespace bert
