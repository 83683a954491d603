#include "corpus/text/text_layout.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "corpus/text/not_prose.h"
#include "corpus/text/sentences.h"
#include "io/file_kinds.h"

namespace bert {
namespace {

// Counted without blank lines and line ends, so that those do not change the verdict.
constexpr int64_t kFirstBytes = 64 << 10;
constexpr int64_t kBlankSearchBytes = 4 << 20;  // more than a long book

// Counts of what a file's first lines look like.
struct FirstLines {
  void add(std::string_view line) {
    if (is_blank(line)) {
      follows_blank = lines > 0;
      return;
    }
    has_gap |= follows_blank;
    line = trim(line);
    seen_bytes += std::ssize(line);
    if (bytes >= kFirstBytes) return;
    if (++lines == 1) starts_as_json = starts_as_json_lines(line);
    bytes += std::ssize(line);
    std::string text;
    append_sentences(line, text);
    if (text.find('\n') != std::string::npos) {
      ++lines_of_several;
      bytes_of_several += std::ssize(line);
    }
    if (looks_wrapped(line)) ++open_lines;
  }

  bool is_enough() const { return seen_bytes >= (has_gap || starts_as_json ? kFirstBytes : kBlankSearchBytes); }

  int64_t seen_bytes = 0;
  int64_t bytes = 0;
  int64_t lines = 0;
  int64_t lines_of_several = 0;  // lines that hold more than one sentence
  int64_t bytes_of_several = 0;
  int64_t open_lines = 0;  // short ones that end inside a sentence
  bool starts_as_json = false;
  bool follows_blank = false;
  bool has_gap = false;  // a blank line between two others
};

FirstLines take_sample(const Path& path, const TextChunk& first) {
  FirstLines sample;
  const auto add = [&](const TextChunk& chunk) {
    for (const std::string_view line : split_lines(chunk.text)) {
      if (!sample.is_enough()) sample.add(line);
    }
  };
  if (first.ends_file) {
    add(first);
    return sample;
  }
  LineReader reader({path}, 80 << 10);
  for (TextChunk chunk; !sample.is_enough() && reader.next(chunk);) add(chunk);
  return sample;
}

}  // namespace

TextLayout detect_layout(const Path& path, bool is_one_of_several, const TextChunk& first) {
  const FirstLines sample = take_sample(path, first);
  if (sample.starts_as_json || is_named_as_json(path)) return TextLayout::jsonl;
  // Wrapped text has mostly lines that end inside a sentence, and some where a sentence ends inside the line.
  const bool is_wrapped = 2 * sample.open_lines > sample.lines && 10 * sample.lines_of_several > sample.lines;
  if (is_wrapped) return TextLayout::paragraphs;
  if (10 * sample.bytes_of_several > 3 * sample.bytes)
    return sample.has_gap ? TextLayout::paragraphs : TextLayout::lines;
  return sample.has_gap || is_one_of_several ? TextLayout::sentences : TextLayout::lines;
}

}  // namespace bert
