// Judges from a file's name and start how it is to be read, or that it must not be.
#pragma once

#include <optional>
#include <string>

#include "corpus/text/not_prose.h"
#include "corpus/text/text_input.h"
#include "corpus/text/verbatim.h"
#include "corpus/text/wrapping.h"
#include "io/line_reader.h"
#include "io/tables/table_reader.h"

namespace bert {

struct TextForm {
  // Whether a file that is no table can be cut into parts at any line's end.
  bool is_divisible() const;
  VerbatimRules verbatim_rules() const;
  // For the log.
  std::string describe() const;

  // Of a table, it says how the lines within a row's document are read.
  // Absent only for a wrapped file with no --layout, in whose documents each line is a paragraph.
  std::optional<TextLayout> layout;
  std::optional<Wrapping> wrapping;
  std::optional<NotProse> doubt;  // what the file seems to be, where --layout has it read as text all the same
  std::optional<TableFormat> table;
  bool is_verbatim = false;  // the layout only finds documents and sentences, and rewrites nothing
};

// Refuses a file that is not Unicode text, and without --layout one that is not prose.
TextForm judge_text(const TextInput& input, const Path& path);

// Refuses a file whose start has too many invalid bytes for them to be strays that can be left out. Returns that start.
TextChunk require_unicode_text(const Path& path);

}  // namespace bert
