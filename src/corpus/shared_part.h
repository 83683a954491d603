// A part of an input file that threads take chunks from in turn.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "corpus/team.h"
#include "corpus/text/text_reader.h"

namespace bert {

// Reading may be uneven: a page of Parquet is unpacked at once, and gives many chunks. So once several threads share a
// part, whichever reads stays some chunks ahead, and the others need not wait for it.
class SharedPart {
 public:
  SharedPart(const TextInput& input, FilePart part, int64_t number)
      : number(number), input_(input), part_(std::move(part)) {}

  // Says that another thread has joined.
  void share();
  // Returns the chunk's number, or -1 after the last.
  int64_t next(CorpusChunk& chunk, Worker& worker);
  // It exists once a chunk has been given.
  const TextReader& reader() const { return *reader_; }

  const int64_t number;

 private:
  void read_ahead(std::unique_lock<std::mutex>& lock, Worker& worker);
  bool read(CorpusChunk& chunk, const Worker& worker);

  const TextInput& input_;
  FilePart part_;
  std::unique_ptr<TextReader> reader_;  // this and the next belong to the thread that is reading
  int64_t counted_bytes_ = 0;

  std::mutex mutex_;  // guards the rest
  std::condition_variable has_changed_;
  std::deque<CorpusChunk> ready_;
  std::vector<CorpusChunk> used_;  // kept for their memory
  size_t wanted_ahead_ = 1;
  int64_t given_ = 0;
  bool is_being_read_ = false;
  bool has_ended_ = false;
};

}  // namespace bert
