// A tokenizer's files. The first byte picks the file.
#include "tests/fuzz/fuzzing.h"
#include "tokenizer/tokenizer.h"

namespace bert::fuzzing {

void try_input(std::string_view input) {
  constexpr std::array kNames = {"vocab.txt", "spiece.model", "tokenizer.json", "tokenizer_config.json",
                                 "added_tokens.json"};
  const size_t choice = take_byte(input) % kNames.size();
  for (const char* name : kNames) std::filesystem::remove(name);
  if (choice >= 3) write_file("vocab.txt", "[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##b\n");
  write_file(kNames.at(choice), input);
  const Tokenizer tokenizer = Tokenizer::load(".");
  const std::string_view text = "ab É\u0301 ``東京'' [MASK] ▁x <unk> ﬁ\x01";
  for (const auto [id, span] : tokenizer.encode_with_spans(text))
    require(id >= 0 && id < tokenizer.size() && span.end <= text.size());
  tokenizer.decode(tokenizer.encode(text));
}

}  // namespace bert::fuzzing
