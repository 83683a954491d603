#pragma once

#include <array>
#include <string_view>

#include "core/files.h"

namespace bert {

enum class TextLayout { sentences, paragraphs, lines, jsonl };

// Both by TextLayout.
constexpr std::array<const char*, 4> kLayoutNames = {"sentences", "paragraphs", "lines", "jsonl"};
constexpr std::array<const char*, 4> kLayoutMeanings = {"a sentence a line, blank lines between documents",
                                                        "running text, blank lines between documents",
                                                        "a document a line", "JSON Lines, a document a line"};

// Refuses a file that is not text, or is plainly not UTF-8.
void require_utf8_text(const Path& path);

// Judges by the file's name and first lines. Among several files, one of single sentences with no blank line is taken
// for one document. It makes the check above too.
TextLayout detect_layout(const Path& path, bool is_one_of_several);

}  // namespace bert
