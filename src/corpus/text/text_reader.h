// Reads text in any layout or table as one sentence a line, with blank lines between documents. Verbatim text stays as
// it is, and the chunk's passages say where those lie.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "corpus/text/input_report.h"
#include "corpus/text/table_documents.h"
#include "corpus/text/text_form.h"
#include "io/line_reader.h"

namespace bert {

// Reads one part of a file. `next` reads a chunk and `split` finds its sentences, so that many threads can split while
// one reads. A sentence may go on in the next chunk.
class TextReader {
 public:
  TextReader(const TextInput& input, const FilePart& part, size_t chunk_bytes = kChunkBytes);

  // Into parts of about this size. A file stays whole if its lines cannot be read without those before them.
  static std::vector<FilePart> divide(const TextInput& input, const Path& path, int64_t part_bytes);

  // Only one thread at a time may call it.
  bool next(CorpusChunk& chunk);
  int64_t bytes_read() const { return rows_ ? rows_->table().bytes_read() : lines_->bytes_read(); }
  // Rewrites the chunk's text. Any thread may call it.
  void split(CorpusChunk& chunk, InputReport& report) const;

 private:
  void unwrap(CorpusChunk& chunk);
  void report_form(InputReport& report) const;
  void append_line(std::string_view line, std::string& text) const;
  void append_row(std::string_view document, std::string& text, Passages& passages) const;
  void rewrite_lines(CorpusChunk& chunk) const;
  void rewrite_rows(CorpusChunk& chunk) const;
  void split_lines_of(CorpusChunk& chunk, InputReport& report) const;
  void require_short_words(const CorpusChunk& chunk) const;

  FilePart part_;
  bool is_white_space_read_;
  TextForm form_;
  std::optional<Unwrapper> unwrapper_;
  std::optional<DocumentGatherer> gatherer_;
  std::optional<LineReader> lines_;  // it has one of these two
  std::optional<TableDocuments> rows_;
};

}  // namespace bert
