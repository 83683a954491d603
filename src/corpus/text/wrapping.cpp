#include "corpus/text/wrapping.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "corpus/text/sentences.h"

namespace bert {
namespace {

constexpr std::string_view kDocStart = "<doc id=";
constexpr std::string_view kDocEnd = "</doc>";
constexpr std::string_view kArticleStart = "_START_ARTICLE_";

bool has_mark(std::string_view text, std::string_view mark) { return text.find(mark) != std::string_view::npos; }

bool opens_doc(std::string_view line) { return line.starts_with(kDocStart) && line.ends_with('>'); }
bool is_warc_version(std::string_view line) { return line == "WARC/1.0" || line == "WARC/1.1"; }
bool is_warc_field(std::string_view line) { return line.starts_with("WARC-") || line.starts_with("Content-"); }

bool is_fasta_note(std::string_view line) { return line.starts_with('>') || line.starts_with(';'); }

// Letters, stops and gaps. Spaces between groups of them are allowed only where prose would look different.
bool is_sequence(std::string_view line) {
  const auto has_only = [&](std::string_view allowed) {
    return std::ranges::all_of(
        line, [&](char c) { return (c >= 'A' && c <= 'Z') || allowed.find(c) != std::string_view::npos; });
  };
  return has_only("*-.abcdefghijklmnopqrstuvwxyz") || has_only("*- acgtun");
}

// Mail and Markdown also start lines with >, so nearly all the other lines must be sequences.
bool starts_as_fasta(std::string_view start) {
  constexpr size_t kLeastLetters = 8;
  if (!is_fasta_note(trim(start))) return false;
  size_t sequence_bytes = 0;
  size_t other_bytes = 0;
  bool has_header = false;
  for (const std::string_view written : split_lines(start)) {
    const std::string_view line = trim(written);
    has_header |= line.starts_with('>');
    if (!is_fasta_note(line)) (has_header && is_sequence(line) ? sequence_bytes : other_bytes) += line.size();
  }
  return sequence_bytes >= kLeastLetters && sequence_bytes > 20 * other_bytes;
}

// A file that has been cut from a larger one starts inside a document, so the marks may come on any line.
std::optional<Wrapping> wrapping_at(std::string_view before, std::string_view line, std::string_view after) {
  // Other corpora have the same tag around XML.
  const bool holds_text = !line.ends_with(kDocEnd) && (!after.starts_with('<') || after == kDocEnd);
  if (opens_doc(line) && holds_text && (before.empty() || before == kDocEnd)) return Wrapping::doc_tags;
  if (is_warc_version(line) && is_warc_field(after)) return Wrapping::warc;
  if (line == kArticleStart) return Wrapping::wiki40b;
  if (line.starts_with(kEndOfText) || line.ends_with(kEndOfText)) return Wrapping::end_of_text;
  return std::nullopt;
}

void append_unless_blank(std::string_view line, std::string& text) {
  if (!is_blank(line)) text.append(line) += '\n';
}

// Appends the parts of a line that lie between marks, and `between` for each mark.
void append_parts(std::string_view line, std::string_view mark, const char* between, std::string& text) {
  for (size_t at = 0; (at = line.find(mark)) != std::string_view::npos; line.remove_prefix(at + mark.size())) {
    append_unless_blank(line.substr(0, at), text);
    text += between;
  }
  append_unless_blank(line, text);
}

// WikiExtractor escapes these, so that no text looks like its tags.
std::string unescape_html(std::string_view line) {
  constexpr std::array<std::pair<std::string_view, char>, 4> kEscapes = {
      {{"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}}};
  std::string plain;
  for (size_t at = 0; (at = line.find('&')) != std::string_view::npos;) {
    const auto escape =
        std::ranges::find_if(kEscapes, [&](const auto& item) { return line.substr(at).starts_with(item.first); });
    const bool is_escape = escape != kEscapes.end();
    plain.append(line.substr(0, at)) += is_escape ? escape->second : '&';
    line.remove_prefix(at + (is_escape ? escape->first.size() : 1));
  }
  return plain.append(line);
}

}  // namespace

std::optional<Wrapping> detect_wrapping(std::string_view start) {
  if (starts_as_fasta(start)) return Wrapping::fasta;
  const std::array<std::string_view, 4> marks = {kDocStart, "WARC/1.", kArticleStart, kEndOfText};
  if (std::ranges::none_of(marks, [&](std::string_view mark) { return has_mark(start, mark); })) return std::nullopt;
  std::vector<std::string_view> lines = {""};
  for (const std::string_view line : split_lines(start)) {
    if (!is_blank(line)) lines.push_back(trim(line));
  }
  lines.emplace_back();
  for (size_t i = 1; i + 1 < lines.size(); ++i) {
    if (const std::optional<Wrapping> wrapping = wrapping_at(lines[i - 1], lines[i], lines[i + 1])) return wrapping;
  }
  return std::nullopt;
}

std::optional<Wrapping> detect_wrapping_in_json(std::string_view start) {
  const std::string_view first = trim(start).substr(0, 100);
  if (first.starts_with("{\"id\":") && has_mark(first, "\"revid\":")) return Wrapping::doc_tags;
  if (has_mark(start, std::string(kArticleStart) + "\\n")) return Wrapping::wiki40b;
  return std::nullopt;
}

std::optional<Wrapping> detect_wrapping_in_row(std::string_view document) {
  return trim(document).starts_with(kArticleStart) ? std::optional(Wrapping::wiki40b) : std::nullopt;
}

const char* find_stray_mark(std::string_view text) {
  for (const char* mark : {"</doc>", "WARC-Target-URI:", "_START_ARTICLE_", "<|endoftext|>"}) {
    // The first search is the faster, since line feeds are common.
    if (has_mark(text, mark) && has_mark(text, std::string("\n") + mark)) return mark;
  }
  return nullptr;
}

bool Unwrapper::add(std::string_view line, std::string& text) {
  switch (wrapping_) {
    case Wrapping::doc_tags:
      add_between_tags(trim(line), text);
      break;
    case Wrapping::warc:
      return add_of_warc(line, text);
    case Wrapping::wiki40b:
      add_of_wiki40b(trim(line), text);
      break;
    case Wrapping::end_of_text:
      append_parts(line, kEndOfText, "\n", text);
      break;
    case Wrapping::fasta:
      add_of_fasta(trim(line), text);
      break;
  }
  return true;
}

void Unwrapper::add_between_tags(std::string_view line, std::string& text) {
  if (line.empty()) return;
  const std::string tag = std::exchange(previous_, {});
  if (opens_doc(line) || line == kDocEnd) {
    previous_ = line;
    text += '\n';
    return;
  }
  // The first line repeats the tag's title. A redirect has no other, and would be a document of a few words.
  const bool is_title = !tag.empty() && has_mark(tag, " title=\"" + std::string(line) + "\"");
  if (!is_title) append_unless_blank(unescape_html(line), text);
}

bool Unwrapper::add_of_warc(std::string_view line, std::string& text) {
  const std::string_view content = trim(line);
  // A page about WARC may quote a header, but its lines end with a bare line feed, and none of them is blank.
  const bool may_start_record = std::exchange(follows_blank_, content.empty()) || line.ends_with('\r') || !has_returns_;
  if (place_ == WarcPlace::after_version) {
    place_ = is_warc_field(content) ? WarcPlace::header : WarcPlace::text;
    if (place_ == WarcPlace::text) append_unless_blank(previous_, text);
    is_text_record_ = false;
  }
  if (place_ == WarcPlace::header) {
    constexpr std::string_view kType = "WARC-Type:";
    if (content.starts_with(kType)) {
      const std::string_view type = trim(content.substr(kType.size()));
      is_text_record_ = type == "conversion";
      return is_text_record_ || type == "warcinfo";
    }
    if (!content.empty()) return true;
    place_ = is_text_record_ ? WarcPlace::text : WarcPlace::skipped_body;
    text += '\n';
  } else if (is_warc_version(content) && may_start_record) {
    if (place_ == WarcPlace::start) has_returns_ = line.ends_with('\r');
    previous_ = content;
    place_ = WarcPlace::after_version;
  } else if (place_ != WarcPlace::skipped_body) {
    append_unless_blank(line, text);
  }
  return true;
}

void Unwrapper::add_of_wiki40b(std::string_view line, std::string& text) {
  if (line.empty()) return;
  const bool is_title = std::exchange(previous_, {}) == kArticleStart;
  if (line == kArticleStart) {
    previous_ = line;
    text += '\n';
  } else if (!is_title && line != "_START_SECTION_" && line != "_START_PARAGRAPH_") {
    append_parts(line, "_NEWLINE_", "", text);
  }
}

void Unwrapper::add_of_fasta(std::string_view line, std::string& text) {
  // A chromosome is one record, and a line must stay far below the limit for a word.
  constexpr size_t kMostLineBytes = 1 << 16;
  if (line.starts_with('>')) {
    text += '\n';
    sequence_bytes_ = 0;
  }
  if (is_fasta_note(line)) return;
  // Where there are spaces between the letters, a line's end stands for one.
  has_spaces_ |= has_mark(line, " ");
  while (!line.empty()) {
    if (sequence_bytes_ > 0 && !text.empty()) {
      text.pop_back();
      if (has_spaces_) text += ' ';
    }
    size_t size = std::min(line.size(), kMostLineBytes - sequence_bytes_);
    while (size < line.size() && (line[size] & 0xC0) == 0x80) ++size;
    text.append(line.substr(0, size)) += '\n';
    sequence_bytes_ = sequence_bytes_ + size < kMostLineBytes ? sequence_bytes_ + size : 0;
    line.remove_prefix(size);
  }
}

}  // namespace bert
