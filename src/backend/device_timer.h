// Timing work as the device sees it, and not as the host that queued it does.
#pragma once

#include <utility>

#include "core/stopwatch.h"

namespace bert {

// Adds up spans of a device's own time. A span starts and ends when the device reaches that point among its calls, so
// a host that waits while the device still has work adds nothing.
class DeviceTimer {
 public:
  virtual ~DeviceTimer() = default;

  virtual void start() = 0;
  virtual void stop() = 0;
  // Of the spans that have ended since this was last called. Waits for the device.
  virtual double take_seconds() = 0;

  // Returns what `work` returns.
  template <class Work>
  auto time(const Work& work) {
    start();
    auto result = work();
    stop();
    return result;
  }
};

// For a device whose calls have finished when they return.
class HostTimer final : public DeviceTimer {
 public:
  void start() override { watch_.lap(); }
  void stop() override { seconds_ += watch_.seconds(); }
  double take_seconds() override { return std::exchange(seconds_, 0); }

 private:
  Stopwatch watch_;
  double seconds_ = 0;
};

}  // namespace bert
