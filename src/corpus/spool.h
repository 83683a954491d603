// The spool holds encoded text in scratch files until the shards are written. Threads and ranks write its chunks in
// any order, and an index restores the text's order, so the shards do not depend on who encoded what.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/files.h"
#include "tokenizer/bulk_encoder.h"

namespace bert {

struct SpoolEntry {
  int64_t part = 0;  // entries are sorted by part, and then by chunk
  int64_t chunk = 0;
  int64_t file = 0;
  int64_t offset = 0;
  int64_t lines = 0;
  int64_t tokens = 0;
  int64_t first_token = 0;  // in the whole text
};

struct Spool {
  // Sorts the entries, and numbers the tokens.
  void set_entries(std::vector<SpoolEntry> unsorted);
  Path path_of(int64_t file) const;
  int64_t tokens() const { return entries.empty() ? 0 : entries.back().first_token + entries.back().tokens; }

  Path folder;
  bool is_narrow = true;  // whether a token takes two bytes, not four
  std::vector<SpoolEntry> entries;
};

class SpoolWriter {
 public:
  SpoolWriter(const Spool& spool, int64_t file) : spool_(spool), number_(file), file_(spool.path_of(file)) {}

  SpoolEntry add(int64_t part, int64_t chunk, const BulkEncoder::Lines& lines);

 private:
  const Spool& spool_;
  int64_t number_;
  OutputFile file_;
  int64_t size_ = 0;
  std::vector<uint16_t> narrow_;
};

// A longer document is cut, at the end of a sentence if it has one.
constexpr int64_t kMaxDocumentTokens = 1 << 16;

// A document, or one cut of a long one.
struct SpooledDocument {
  int64_t tokens() const { return sentence_ends.back(); }

  int64_t first_token = 0;
  std::vector<int32_t> sentence_ends;  // from first_token
  bool is_cut = false;                 // the next one continues it
};

// Walks the documents in order.
class SpoolReader {
 public:
  // `first_token` is that of a document.
  explicit SpoolReader(const Spool& spool, int64_t first_token = 0);

  bool next(SpooledDocument& document);
  void append_tokens(const SpooledDocument& document, std::vector<int32_t>& tokens);

 private:
  size_t entry_holding(int64_t token) const;
  void read(const SpoolEntry& entry, int64_t skipped_bytes, void* destination, int64_t bytes);
  // Moves on to the next entry that has lines. Returns false if there is none.
  bool load_line_ends();
  // The next line's end, or -1 after the last.
  int64_t peek_line_end() {
    if (line_ == line_ends_.size() && !load_line_ends()) return -1;
    return spool_.entries[next_entry_ - 1].first_token + line_ends_[line_];
  }

  const Spool& spool_;
  int64_t position_;
  std::unique_ptr<InputFile> file_;
  int64_t file_number_ = -1;
  size_t next_entry_;
  std::vector<uint32_t> line_ends_;  // of the entry before that
  size_t line_ = 0;
  const SpoolEntry* loaded_ = nullptr;  // the entry whose tokens are in one of these two
  std::vector<uint16_t> narrow_;
  std::vector<int32_t> wide_;
};

}  // namespace bert
