#include "corpus/text/text_reader.h"

#include "core/errors.h"
#include "core/text.h"
#include "corpus/text/sentences.h"
#include "io/json_lines.h"

namespace bert {
namespace {

bool has_endless_word(std::string_view text) {
  for (size_t start = 0; text.size() - start > kMaxWordBytes;) {
    const size_t space = text.substr(start, kMaxWordBytes + 1).find_last_of(" \t\r\n");
    if (space == std::string_view::npos) return true;
    start += space + 1;
  }
  return false;
}

void append_running_text(std::string_view line, std::string& text) {
  if (is_blank(line)) {
    text += "\n\n";
    return;
  }
  append_sentences(line, text);
  text += looks_wrapped(line) ? ' ' : '\n';
}

TextLayout layout_of(const TextInput& input, const Path& path) {
  require_unicode_text(path);
  return input.layout ? *input.layout : detect_layout(path, input.files.size() > 1);
}

}  // namespace

TextReader::TextReader(const TextInput& input, const FilePart& part, size_t chunk_bytes)
    : input_(input), part_(part), layout_(layout_of(input, part.path)), lines_(part, chunk_bytes) {}

void TextReader::append_json_document(std::string_view line, int64_t lines_before, std::string& text,
                                      InputReport& report) const {
  std::string document;
  if (line.ends_with('\x1A')) line.remove_suffix(1);  // the end mark that `copy` leaves on Windows
  std::string fault = read_json_field(line, input_.text_field, document);
  if (!fault.empty()) {
    std::string mended(line);
    report.note_invalid(part_.path, remove_half_pairs(mended));
    fault = read_json_field(mended, input_.text_field, document);
  }
  if (!fault.empty()) reject("{}: {}", LineReader::place_of(part_, lines_before), fault);
  for (const std::string_view paragraph : split_lines(document)) {
    if (is_blank(paragraph)) continue;
    append_sentences(paragraph, text);
    text += '\n';
  }
  text += '\n';
}

void TextReader::append_line(std::string_view line, int64_t lines_before, std::string& text,
                             InputReport& report) const {
  switch (layout_) {
    case TextLayout::sentences:
      text.append(line) += '\n';
      return;
    case TextLayout::paragraphs:
      return append_running_text(line, text);
    case TextLayout::lines:
      if (is_blank(line)) return;
      append_sentences(line, text);
      text += "\n\n";
      return;
    case TextLayout::jsonl:
      if (!is_blank(line)) append_json_document(line, lines_before, text, report);
      return;
  }
}

void TextReader::split(TextChunk& chunk, InputReport& report) const {
  report.note_invalid(part_.path, chunk.invalid_bytes);
  if (layout_ != TextLayout::sentences) {  // that one is already as wanted, so it is not copied
    std::string& text = chunk.spare;
    text.clear();
    int64_t lines_before = chunk.lines_before;
    for (std::string_view rest = chunk.text; !rest.empty(); ++lines_before) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(line.size() + 1);
      append_line(line, lines_before, text, report);
    }
    chunk.text.swap(text);
  }
  // Only a chunk's first line can be so long.
  if (has_endless_word(chunk.text)) {
    reject("{} has over {} MiB with no space, the limit for a word. Remove it: that is data, not text",
           LineReader::place_of(part_, chunk.lines_before), kMaxWordBytes >> 20);
  }
  if (!chunk.ends_file) return;
  chunk.text += "\n\n";
  const auto index = static_cast<size_t>(layout_);
  const std::string storage = lines_.storage();
  ++report.files_by_form[fmt::format("--layout {} ({}){}{}", kLayoutNames.at(index), kLayoutMeanings.at(index),
                                     storage.empty() ? "" : ", stored as ", storage)];
}

}  // namespace bert
