#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "corpus/text/text_layout.h"

namespace bert {

// A user's text files, and how to read them.
struct TextInput {
  // Each of `paths` is a file, folder or glob. A folder's search passes over `output`, and what `is_not_text`.
  void find_files(const std::vector<std::string>& paths, const Path& output,
                  const std::function<bool(const Path&)>& is_not_text = {});

  std::vector<Path> files;
  std::optional<TextLayout> layout;  // absent: judge each file
  std::string text_field = "text";
};

// Refuses input that has turned out to hold none.
void require_text(bool has_text);

}  // namespace bert
