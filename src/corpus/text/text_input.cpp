#include "corpus/text/text_input.h"

#include "core/errors.h"

namespace bert {

bool has_endless_word(std::string_view text) {
  for (size_t start = 0; text.size() - start > kMaxWordBytes;) {
    const size_t space = text.substr(start, kMaxWordBytes + 1).find_last_of(" \t\r\n");
    if (space == std::string_view::npos) return true;
    start += space + 1;
  }
  return false;
}

void refuse_endless_word(const std::string& place) {
  reject("{} has over {} MiB with no space, the limit for a word. Remove it: that is data, not text", place,
         kMaxWordBytes >> 20);
}

void require_text(bool has_text) {
  if (!has_text) reject("the input holds no text. Check the paths, and --text-field for tables and JSON");
}

}  // namespace bert
