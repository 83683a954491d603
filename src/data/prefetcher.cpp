#include "data/prefetcher.h"

#include <algorithm>

#include "core/errors.h"

namespace bert {

Prefetcher::Prefetcher(const std::vector<SourceReading>& readings)
    : queues_(queues_for(readings)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::deque<Prefetcher::Queue> Prefetcher::queues_for(const std::vector<SourceReading>& readings) {
  std::deque<Queue> queues;
  for (const auto& [source, plan] : readings) queues.push_back({ShareReader(*source, plan), plan.batches});
  return queues;
}

Samples Prefetcher::next(size_t source) {
  Queue& queue = queues_[source];
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !queue.ready.empty() || queue.batches_left == 0; });
  if (queue.ready.empty() && queue.fault) std::rethrow_exception(queue.fault);
  if (queue.ready.empty()) fail("every planned batch has been read");
  Samples share = std::move(queue.ready.front());
  queue.ready.pop_front();
  changed_.notify_all();
  return share;
}

void Prefetcher::run(const std::stop_token& stop) {
  for (bool may_read_ahead = true; !stop.stop_requested();) {
    std::unique_lock lock(mutex_);
    if (!may_read_ahead && !changed_.wait(lock, stop, [&] { return emptiest_queue() != nullptr; })) return;
    Queue* queue = emptiest_queue();
    lock.unlock();
    if (queue != nullptr) read_batch(*queue);
    may_read_ahead = queue != nullptr || read_ahead();
  }
}

Prefetcher::Queue* Prefetcher::emptiest_queue() {
  Queue* emptiest = nullptr;
  for (Queue& queue : queues_) {
    const size_t to_beat = emptiest != nullptr ? emptiest->ready.size() : kDepth;
    if (queue.batches_left > 0 && queue.ready.size() < to_beat) emptiest = &queue;
  }
  return emptiest;
}

void Prefetcher::read_batch(Queue& queue) {
  try {
    Samples share = queue.reader.next();
    const std::lock_guard lock(mutex_);
    queue.ready.push_back(std::move(share));
    --queue.batches_left;
  } catch (const std::exception&) {
    const std::lock_guard lock(mutex_);
    queue.fault = std::current_exception();
    queue.batches_left = 0;
  }
  changed_.notify_all();
}

bool Prefetcher::read_ahead() {
  return std::ranges::any_of(queues_, [](Queue& queue) { return queue.batches_left > 0 && queue.reader.read_ahead(); });
}

}  // namespace bert
