#include <fmt/format.h>

#include "core/errors.h"
#include "core/standard_streams.h"
#include "corpus/commands.h"
#include "corpus/text/input_report.h"
#include "corpus/text/text_form.h"
#include "io/line_reader.h"
#include "io/stand_ins.h"
#include "tokenizer/bulk_encoder.h"

namespace bert {

void run_tokenize(const TokenizerChoice& choice, const Path& file) {
  const Tokenizer tokenizer(choice.load());
  BulkEncoder encoder(tokenizer);
  if (file != "-" && is_file(file)) {
    refuse_stand_in(file);
    require_unicode_text(file);
  }
  InputReport report;
  LineReader reader({file});
  std::string text;
  for (TextChunk chunk; reader.next(chunk);) {
    report.note_invalid(file, chunk.invalid_bytes);
    const auto [ids, line_ends] = encoder.encode(chunk.text);
    text.clear();
    size_t at = 0;
    for (const size_t end : line_ends) {
      for (const char* separator = ""; at < end; separator = " ") {
        const fmt::format_int digits(ids[at++]);
        text.append(separator).append(digits.data(), digits.size());
      }
      text += '\n';
    }
    print_text(text);
  }
  report.log();
}

}  // namespace bert
