#include "io/tables/text_window.h"

#include <utility>

namespace bert {

bool TextWindow::reach(size_t index) {
  while (index >= view().size()) {
    has_overflowed_ = has_more_ && view().size() > kMaxLineBytes;
    if (!has_more_ || has_overflowed_) return false;
    text_.erase(0, std::exchange(start_, 0));
    has_more_ = stream_.read_more(text_);
    if (!has_more_ && text_.ends_with(kWindowsEndMark)) text_.pop_back();
  }
  return true;
}

size_t TextWindow::find(char byte, size_t from) {
  for (; reach(from); from = view().size()) {
    if (const size_t found = view().find(byte, from); found != std::string_view::npos) return found;
  }
  return view().size();
}

size_t TextWindow::find_where(const ByteSet& bytes, bool is_member, size_t from) {
  while (reach(from)) {
    for (const std::string_view text = view(); from < text.size(); ++from) {
      if (bytes.contains(text[from]) == is_member) return from;
    }
  }
  return view().size();
}

void TextWindow::drop(size_t count) {
  const std::string_view dropped = view().substr(0, count);
  line_ += count_line_feeds(dropped) + (dropped.ends_with('\r') ? 1 : 0);  // Excel for Mac ends rows with CR alone
  start_ += dropped.size();
  has_overflowed_ = false;
}

}  // namespace bert
