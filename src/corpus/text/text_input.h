// The text files that a user gives to bert_data, and the options for reading them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "corpus/text/text_layout.h"

namespace bert {

constexpr const char* kUsualTextField = "text";

struct TextInput {
  std::vector<Path> files;
  std::optional<TextLayout> layout;  // absent: judge each file
  std::optional<std::string> text_field;
};

// Refuses input that has turned out to hold no text.
void require_text(bool has_text);

}  // namespace bert
