#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "corpus/text/input_report.h"
#include "corpus/text/text_input.h"
#include "io/line_reader.h"

namespace bert {

constexpr size_t kMaxWordBytes = 1 << 20;

// Turns a part of a file, in any layout, into a sentence a line with blank lines between documents. The chunks' texts
// join up to that: a sentence may go on in the next.
class TextReader {
 public:
  TextReader(const TextInput& input, const FilePart& part, size_t chunk_bytes = kChunkBytes);

  // One thread at a time.
  bool next(TextChunk& chunk) { return lines_.next(chunk); }
  int64_t bytes_read() const { return lines_.stream().bytes_read(); }
  // Rewrites the chunk's text. Any thread may call it.
  void split(TextChunk& chunk, InputReport& report) const;

 private:
  void append_json_document(std::string_view line, int64_t lines_before, std::string& text, InputReport& report) const;

  const TextInput& input_;
  FilePart part_;
  TextLayout layout_;
  LineReader lines_;
};

}  // namespace bert
