#include "text/text_reader.h"

#include <algorithm>
#include <sstream>

#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "text/file_search.h"
#include "text/json_lines.h"
#include "text/sentences.h"
#include "text/unicode.h"

namespace bert {
namespace {

namespace fs = std::filesystem;

// With a final slash, so that what lies below it starts with it.
std::string full_name(const Path& path) {
  std::error_code ignored;
  return (fs::weakly_canonical(fs::absolute(path, ignored), ignored) / "").string();
}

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

}  // namespace

void TextInput::find_files(const std::vector<std::string>& paths, const Path& output) {
  const auto is_written = [written = full_name(output)](const Path& path) {
    return full_name(path).starts_with(written);
  };
  for (const std::string& path : paths) {
    const size_t before = files.size();
    for (const Path& match : matches_of(path, "INPUT")) {
      if (!is_folder(match)) {
        files.push_back(match);
        continue;
      }
      const bool is_in_output = is_written(match);
      for (const Path& file : files_below(match, "INPUT")) {
        if (is_in_output || !is_written(file)) files.push_back(file);
      }
    }
    if (files.size() == before) reject("INPUT: {} holds no file. Give text files, or a folder of them", path);
  }
  remove_repeats(files);
  for (const Path& file : files) {
    // Opening a pipe could wait for ever, and its start would be gone once the layout had been judged.
    if (!is_file(file))
      reject("INPUT: {} is a pipe, a device or a broken link. Save the text in a file", file.string());
  }
}

void require_text(bool has_text) {
  if (!has_text) reject("the input holds no text. Check the paths, and --text-field for JSON Lines");
}

void InputReport::note_invalid(const Path& file, int64_t bytes) {
  if (bytes > 0) invalid_bytes_by_file[file.string()] += bytes;
}

void InputReport::add(const InputReport& other) {
  for (const auto& [form, count] : other.files_by_form) files_by_form[form] += count;
  for (const auto& [file, count] : other.invalid_bytes_by_file) invalid_bytes_by_file[file] += count;
}

std::string InputReport::serialize() const {
  std::string text;
  for (const auto& [form, count] : files_by_form) text += fmt::format("f{} {}{}", count, form, '\0');
  for (const auto& [file, count] : invalid_bytes_by_file) text += fmt::format("i{} {}{}", count, file, '\0');
  return text;
}

InputReport InputReport::parse(const std::string& text) {
  InputReport report;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, '\0');) {
    auto& counts = item[0] == 'f' ? report.files_by_form : report.invalid_bytes_by_file;
    counts[item.substr(item.find(' ') + 1)] = std::stoll(item.substr(1));
  }
  return report;
}

void InputReport::log() const {
  for (const auto& [form, count] : files_by_form)
    log::info("read {} {} as {}", count, count == 1 ? "file" : "files", form);
  if (invalid_bytes_by_file.empty()) return;
  int64_t total = 0;
  for (const auto& [file, count] : invalid_bytes_by_file) total += count;
  const auto worst = std::ranges::max_element(invalid_bytes_by_file, {}, [](const auto& item) { return item.second; });
  log::warn(
      "{} bytes of invalid UTF-8 were left out, {} of them in {}. If that file is in another encoding, such as "
      "Windows-1252 or Latin-1, convert it with iconv",
      total, worst->second, worst->first);
}

TextReader::TextReader(const TextInput& input, const FilePart& part, size_t chunk_bytes)
    : input_(input),
      part_(part),
      layout_(input.layout.value_or(detect_layout(part.path, input.files.size() > 1))),  // which also checks the file
      lines_(part, chunk_bytes) {}

void TextReader::append_json_document(std::string_view line, int64_t lines_before, std::string& text) const {
  std::string document;
  if (line.ends_with('\x1A')) line.remove_suffix(1);  // the end mark that `copy` leaves on Windows
  if (const std::string fault = read_json_field(line, input_.text_field, document); !fault.empty()) {
    reject("{}: {}", LineReader::place_of(part_, lines_before), fault);
  }
  for (const std::string_view paragraph : split_lines(document)) {
    if (is_blank(paragraph)) continue;
    append_sentences(paragraph, text);
    text += '\n';
  }
  text += '\n';
}

void TextReader::split(TextChunk& chunk, InputReport& report) const {
  report.note_invalid(part_.path, unicode::repair_utf8(chunk.text).invalid_bytes);
  if (layout_ != TextLayout::sentences) {
    std::string& text = chunk.spare;
    text.clear();
    int64_t lines_before = chunk.lines_before;
    for (std::string_view rest = chunk.text; !rest.empty(); ++lines_before) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(line.size() + 1);
      if (layout_ == TextLayout::paragraphs) {
        append_running_text(line, text);
      } else if (is_blank(line)) {
        continue;
      } else if (layout_ == TextLayout::jsonl) {
        append_json_document(line, lines_before, text);
      } else {
        append_sentences(line, text);
        text += "\n\n";
      }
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
  const std::string& storage = lines_.stream().storage();
  ++report.files_by_form[fmt::format("--layout {} ({}){}{}", kLayoutNames.at(index), kLayoutMeanings.at(index),
                                     storage.empty() ? "" : ", stored as ", storage)];
}

}  // namespace bert
