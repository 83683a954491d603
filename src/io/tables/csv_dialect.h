// Finds out how a CSV or TSV file separates and quotes its fields.
#pragma once

#include "io/tables/table_reader.h"
#include "io/tables/text_window.h"

namespace bert {

struct CsvDialect {
  // For a TSV this reads the file to its end, or to the first quote that is plain text.
  static CsvDialect of(const FilePart& file, const TableOptions& options);

  char separator = ',';
  bool honours_quotes = true;
  size_t preamble_bytes = 0;  // of Excel's line that names the separator
};

// The index after the quote that closes the one at `open`. Nothing if none does.
std::optional<size_t> end_of_quoted(TextWindow& text, size_t open);
// The index after the line end at `index`: LF, CR alone, or CRLF with any number of CRs.
size_t after_line_end(TextWindow& text, size_t index);

}  // namespace bert
