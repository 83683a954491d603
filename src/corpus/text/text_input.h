// The text files that a user gives to bert_data, and the options for reading them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "corpus/text/text_layout.h"

namespace bert {

constexpr const char* kUsualTextField = "text";
constexpr size_t kMaxWordBytes = 1 << 20;

struct TextInput {
  bool is_verbatim() const { return is_white_space_read || layout == TextLayout::verbatim; }

  std::vector<Path> files;
  std::optional<TextLayout> layout;  // absent: judge each file
  std::optional<std::string> text_field;
  std::optional<std::string> ids_field;  // in place of text
  int64_t vocabulary_size = 0;           // which those ids must be below
  std::optional<std::string> split;
  bool has_header = true;
  bool is_white_space_read = false;  // by the tokenizer, so that no layout may rewrite a document
};

bool has_endless_word(std::string_view text);
[[noreturn]] void refuse_endless_word(const std::string& place);

// Refuses input that has turned out to hold no text.
void require_text(bool has_text);

}  // namespace bert
