#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/line_reader.h"
#include "text/text_layout.h"

namespace bert {

constexpr size_t kMaxWordBytes = 1 << 20;

// A user's text files, and how to read them.
struct TextInput {
  // Each of `paths` is a file, folder or glob. A folder's search passes over `output`.
  void find_files(const std::vector<std::string>& paths, const Path& output);

  std::vector<Path> files;
  std::optional<TextLayout> layout;  // absent: judge each file
  std::string text_field = "text";
};

// Refuses input that has turned out to hold none.
void require_text(bool has_text);

// What was met while reading.
struct InputReport {
  void note_invalid(const Path& file, int64_t bytes);
  void add(const InputReport& other);
  std::string serialize() const;
  static InputReport parse(const std::string& text);
  void log() const;

  std::map<std::string, int64_t> files_by_form;
  std::map<std::string, int64_t> invalid_bytes_by_file;
};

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
  void append_json_document(std::string_view line, int64_t lines_before, std::string& text) const;

  const TextInput& input_;
  FilePart part_;
  TextLayout layout_;
  LineReader lines_;
};

}  // namespace bert
