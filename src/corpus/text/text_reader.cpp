#include "corpus/text/text_reader.h"

#include "core/errors.h"
#include "core/text.h"
#include "corpus/text/sentences.h"

namespace bert {
namespace {

void append_running_text(std::string_view line, std::string& text) {
  if (is_blank(line)) {
    text += "\n\n";
    return;
  }
  append_sentences(line, text);
  text += looks_wrapped(line) ? ' ' : '\n';
}

void append_paragraph(std::string_view line, std::string& text) {
  if (!is_blank(line)) append_sentences(line, text);
  text += '\n';
}

std::string unwrap_document(std::string_view document, Wrapping wrapping) {
  std::string text;
  Unwrapper unwrapper(wrapping);
  for (const std::string_view line : split_lines(document)) unwrapper.add(line, text);
  return text;
}

// Looking at so little of each chunk costs nothing, and finds the marks of any sizeable run of wrapped documents.
constexpr size_t kMarkSearchBytes = 4 << 10;

}  // namespace

TextReader::TextReader(const TextInput& input, const FilePart& part, size_t chunk_bytes)
    : part_(part), is_white_space_read_(input.is_white_space_read), form_(judge_text(input, part.path)) {
  if (form_.table) {
    rows_.emplace(input, part, *form_.table, chunk_bytes);
    return;
  }
  lines_.emplace(part, chunk_bytes);
  const DocumentEdges edges = form_.verbatim_rules().edges;
  // Unwrapping would drop a document's blank lines, and these marks can be found without it.
  const bool keeps_marks = form_.is_verbatim && edges == DocumentEdges::end_marks;
  if (form_.wrapping && !keeps_marks) unwrapper_.emplace(*form_.wrapping);
  if (form_.is_verbatim && edges != DocumentEdges::line_ends) gatherer_.emplace(edges);
}

std::vector<FilePart> TextReader::divide(const TextInput& input, const Path& path, int64_t part_bytes) {
  if (InputFile(path).size() <= part_bytes) return {{path}};
  const TextForm form = judge_text(input, path);
  if (form.table) return TableReader::divide(path, *form.table, part_bytes);
  if (!form.is_divisible()) return {{path}};
  return LineReader::divide(path, part_bytes);
}

bool TextReader::next(CorpusChunk& chunk) {
  chunk.starts_inside_document = chunk.passages.is_last_open = false;
  if (rows_) return rows_->next(chunk);
  if (!lines_->next(chunk)) return false;
  if (unwrapper_) unwrap(chunk);
  if (gatherer_) {
    require_short_words(chunk);  // while the chunk still starts with its own first line
    gatherer_->gather(chunk);
  }
  return true;
}

void TextReader::unwrap(CorpusChunk& chunk) {
  chunk.spare.clear();
  int64_t lines_before = chunk.lines_before;
  for (const std::string_view line : split_lines(chunk.text)) {
    if (!unwrapper_->add(line, chunk.spare)) {
      reject("{} has '{}', so this is a raw crawl or its metadata. Give the WET files, which hold the extracted text",
             LineReader::place_of(part_, lines_before), shortened(trim(line), 40));
    }
    ++lines_before;
  }
  chunk.text.swap(chunk.spare);
}

void TextReader::append_line(std::string_view line, std::string& text) const {
  if (!form_.layout) return append_paragraph(line, text);
  switch (*form_.layout) {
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
      return append_paragraph(line, text);
    case TextLayout::verbatim:
      fail("verbatim text must not be rewritten");
  }
}

void TextReader::rewrite_lines(CorpusChunk& chunk) const {
  std::string& text = chunk.spare;
  text.clear();
  for (std::string_view rest = chunk.text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    append_line(line, text);
  }
  chunk.text.swap(text);
}

void TextReader::append_row(std::string_view document, std::string& text, Passages& passages) const {
  const std::optional<Wrapping> wrapping = form_.wrapping ? form_.wrapping : detect_wrapping_in_row(document);
  const std::string unwrapped = wrapping ? unwrap_document(document, *wrapping) : "";
  if (wrapping) document = std::string_view(unwrapped).substr(0, unwrapped.size() - 1);  // it ends the last line
  const auto add_verbatim = [&](std::string_view written) {
    text += written;
    add_passage(form_.verbatim_rules(), text, {text.size() - written.size(), text.size()}, passages);
    text += '\n';
  };
  if (form_.is_verbatim && form_.layout != TextLayout::lines) return add_verbatim(document);
  for (const std::string_view line : split_lines(document)) {
    if (!is_blank(line)) form_.is_verbatim ? add_verbatim(line) : append_line(line, text);
  }
  if (text.ends_with(' ')) text += '\n';  // a wrapped line leaves its sentence open
  text += '\n';
}

void TextReader::rewrite_rows(CorpusChunk& chunk) const {
  chunk.spare.clear();
  chunk.passages = {};
  size_t begin = 0;
  for (const size_t end : chunk.row_ends) {
    append_row(std::string_view(chunk.text).substr(begin, end - begin), chunk.spare, chunk.passages);
    begin = end;
  }
  chunk.text.swap(chunk.spare);
}

// Only a chunk's first line can be so long.
void TextReader::require_short_words(const CorpusChunk& chunk) const {
  if (has_endless_word(chunk.text)) refuse_endless_word(LineReader::place_of(part_, chunk.lines_before));
}

void TextReader::split_lines_of(CorpusChunk& chunk, InputReport& report) const {
  const std::string_view start = std::string_view(chunk.text).substr(0, kMarkSearchBytes);
  if (const char* mark = form_.wrapping ? nullptr : find_stray_mark(start)) {
    report.note_warning(part_.path, fmt::format("has lines with {}, which are read as text since the file does not "
                                                "start with such marks. Keep an extractor's output in files of its own",
                                                mark));
  }
  if (gatherer_ && is_white_space_read_ && start.find("\r\n") != std::string_view::npos) {
    report.note_warning(part_.path,
                        "has Windows line ends, and each carriage return inside a document becomes a token. If the "
                        "model should not learn those, convert such files with dos2unix");
  }
  if (form_.is_verbatim) {
    find_passages(form_.verbatim_rules(), chunk);
  } else if (form_.layout != TextLayout::sentences) {  // that one is already as wanted, so it is not copied
    rewrite_lines(chunk);
  }
  if (!gatherer_) require_short_words(chunk);
}

void TextReader::split(CorpusChunk& chunk, InputReport& report) const {
  report.note_invalid(part_.path, chunk.invalid_bytes);
  if (rows_) {
    report.note_rows(part_.path, std::ssize(chunk.row_ends), chunk.null_rows, chunk.empty_rows);
    if (chunk.ids.empty()) rewrite_rows(chunk);
  } else {
    split_lines_of(chunk, report);
  }
  if (!chunk.ends_file) return;
  chunk.text += "\n\n";
  report_form(report);
}

void TextReader::report_form(InputReport& report) const {
  const std::string storage = rows_ ? rows_->table().storage() : lines_->storage();
  ++report.files_by_form[form_.describe() + (storage.empty() ? "" : ", stored as " + storage)];
  report.has_table |= form_.table.has_value();
  report.has_csv |= form_.table == TableFormat::delimited;
  if (rows_ && !rows_->warning().empty()) report.note_warning(part_.path, rows_->warning());
  if (!form_.doubt) return;
  report.note_warning(part_.path, fmt::format("seems to be {}, but --layout has all of it read as prose. {}",
                                              form_.doubt->what, form_.doubt->remedy));
}

}  // namespace bert
