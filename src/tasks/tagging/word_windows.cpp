#include "tasks/tagging/word_windows.h"

#include <algorithm>

namespace bert {

std::vector<WordWindow> cut_word_windows(std::span<const int64_t> starts, int64_t room) {
  const auto first_from = [&](int64_t token) { return std::ranges::lower_bound(starts, token) - starts.begin(); };
  const int64_t words = std::ssize(starts) - 1;
  std::vector<WordWindow> windows;
  for (int64_t first = 0; first < words;) {
    const int64_t end = first_from(starts[first] + room + 1) - 1;
    const int64_t first_tagged = windows.empty() ? 0 : (first + windows.back().end) / 2;
    if (!windows.empty()) windows.back().end_tagged = first_tagged;
    windows.push_back({first, first_tagged, end, end});
    if (end == words) break;
    // The next one must hold a further word, however long that is.
    first = std::clamp<int64_t>(first_from(starts[first] + room / 2), first_from(starts[end + 1] - room), end);
  }
  return windows;
}

}  // namespace bert
