#include "data/prefetcher.h"

#include "core/errors.h"

namespace bert {

Prefetcher::Prefetcher(const SampleSource& source, const ReadingPlan& plan)
    : reader_(source, plan), thread_([this, plan](const std::stop_token& stop) { run(stop, plan.batches); }) {}

Samples Prefetcher::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !ready_.empty() || ending_; });
  if (ready_.empty()) std::rethrow_exception(ending_);
  Samples share = std::move(ready_.front());
  ready_.pop_front();
  changed_.notify_all();
  return share;
}

void Prefetcher::run(const std::stop_token& stop, int64_t batches) {
  const auto has_room = [&] { return ready_.size() < kDepth; };
  const auto is_idle = [&] {
    const std::lock_guard lock(mutex_);
    return !has_room() && !stop.stop_requested();
  };
  std::exception_ptr ending = std::make_exception_ptr(Error(ExitStatus::failure, "every planned batch has been read"));
  try {
    for (int64_t batch = 0; batch < batches; ++batch) {
      while (is_idle() && reader_.read_ahead()) {
      }
      if (std::unique_lock lock(mutex_); !changed_.wait(lock, stop, has_room) || stop.stop_requested()) return;
      Samples share = reader_.next();
      const std::lock_guard lock(mutex_);
      ready_.push_back(std::move(share));
      changed_.notify_all();
    }
  } catch (const std::exception&) {
    ending = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  ending_ = ending;
  changed_.notify_all();
}

}  // namespace bert
