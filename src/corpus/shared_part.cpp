#include "corpus/shared_part.h"

#include <utility>

namespace bert {

void SharedPart::share() {
  constexpr size_t kChunksAhead = 6;
  const std::lock_guard lock(mutex_);
  wanted_ahead_ = kChunksAhead;
}

int64_t SharedPart::next(CorpusChunk& chunk, Worker& worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    if (!is_being_read_) read_ahead(lock, worker);
    if (!ready_.empty()) break;
    if (has_ended_) return -1;
    has_changed_.wait(lock);
  }
  used_.push_back(std::exchange(chunk, std::move(ready_.front())));
  ready_.pop_front();
  worker.position = number << 32 | given_;
  return given_++;
}

void SharedPart::read_ahead(std::unique_lock<std::mutex>& lock, Worker& worker) {
  // Where the others take chunks as fast as they come, this thread does nothing but read.
  while (!has_ended_ && ready_.size() < wanted_ahead_) {
    CorpusChunk chunk = used_.empty() ? CorpusChunk() : std::move(used_.back());
    if (!used_.empty()) used_.pop_back();
    worker.position = number << 32 | (given_ + std::ssize(ready_));
    is_being_read_ = true;
    lock.unlock();
    bool is_read = false;
    std::exception_ptr fault;
    try {
      is_read = !worker.must_stop() && read(chunk, worker);
    } catch (const std::exception&) {
      fault = std::current_exception();
    }
    lock.lock();
    is_being_read_ = false;
    has_ended_ = !is_read;
    if (is_read) ready_.push_back(std::move(chunk));
    has_changed_.notify_all();
    if (fault) std::rethrow_exception(fault);
  }
}

bool SharedPart::read(CorpusChunk& chunk, const Worker& worker) {
  if (!reader_) reader_ = std::make_unique<TextReader>(input_, part_);
  if (!reader_->next(chunk)) return false;
  worker.count_done(reader_->bytes_read() - std::exchange(counted_bytes_, reader_->bytes_read()));
  return true;
}

}  // namespace bert
