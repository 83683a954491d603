// Reads text in any layout as one sentence a line, with blank lines between documents.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "corpus/text/input_report.h"
#include "corpus/text/text_input.h"
#include "io/line_reader.h"

namespace bert {

constexpr size_t kMaxWordBytes = 1 << 20;

// Reads one part of a file. `next` reads a chunk and `split` finds its sentences, so that many threads can split while
// one reads. A sentence may go on in the next chunk.
class TextReader {
 public:
  TextReader(const TextInput& input, const FilePart& part, size_t chunk_bytes = kChunkBytes);

  // Only one thread at a time may call it.
  bool next(TextChunk& chunk) { return lines_.next(chunk); }
  int64_t bytes_read() const { return lines_.bytes_read(); }
  // Rewrites the chunk's text. Any thread may call it.
  void split(TextChunk& chunk, InputReport& report) const;

 private:
  void append_line(std::string_view line, int64_t lines_before, std::string& text, InputReport& report) const;
  void append_json_document(std::string_view line, int64_t lines_before, std::string& text, InputReport& report) const;

  const TextInput& input_;
  FilePart part_;
  TextLayout layout_;
  LineReader lines_;
};

}  // namespace bert
