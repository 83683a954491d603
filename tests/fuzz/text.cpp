// A user's text file: unpacking, encodings, layouts, sentences and both encoders. The first byte picks the options.
#include "core/encoding.h"
#include "corpus/text/text_reader.h"
#include "tests/fuzz/fuzzing.h"
#include "tokenizer/bulk_encoder.h"

namespace bert::fuzzing {
namespace {

std::string read_all(const TextInput& input, size_t chunk_bytes) {
  TextReader reader(input, {input.files[0]}, chunk_bytes);
  InputReport report;
  std::string text;
  for (TextChunk chunk; text.size() < 1 << 16 && reader.next(chunk); text += chunk.text) reader.split(chunk, report);
  return text;
}

}  // namespace

void try_input(std::string_view input) {
  static const Tokenizer tokenizer =
      Tokenizer::load(write_file("vocab.txt", "[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##a\n##b\ne\n.\n東\n"));
  static BulkEncoder encoder(tokenizer);
  const uint8_t options = take_byte(input);
  TextInput files{{write_file("text", input)}};
  if (options % 5 < 4) files.layout = static_cast<TextLayout>(options % 5);
  const std::string text = read_all(files, 8 + options);
  require(is_utf8(text));
  if (text.size() > 1 << 14) return;  // it was packed, and is too slow to check further
  require(std::ranges::equal(encoder.encode(text).ids, tokenizer.encode(text)));
}

}  // namespace bert::fuzzing
