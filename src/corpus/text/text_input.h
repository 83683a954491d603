// The text files that a user gives to bert_data, and the options for reading them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "corpus/text/text_layout.h"

namespace bert {

struct TextInput {
  // Each of `paths` is a file, folder or glob. In a folder it skips `output`, and files for which `is_not_text` holds.
  void find_files(const std::vector<std::string>& paths, const Path& output,
                  const std::function<bool(const Path&)>& is_not_text = {});

  std::vector<Path> files;
  std::optional<TextLayout> layout;  // absent: judge each file
  std::string text_field = "text";
};

// Refuses a file whose start has too many invalid bytes for them to be strays that can be left out.
void require_unicode_text(const Path& path);

// Refuses input that has turned out to hold no text.
void require_text(bool has_text);

}  // namespace bert
