// Small operations on strings, and the formats of counts, sizes and times in messages.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"

namespace bert {

// Without their line ends. A final line end opens no further line.
std::vector<std::string_view> split_lines(std::string_view text);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

inline bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// The candidate that `word` is a slip for, or a longer or shorter form of, if there is one.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates);

// Control characters become escapes, so that a user's text cannot forge a log line or drive the terminal.
std::string printable(std::string_view text);
// At most so many bytes of UTF-8 text, without a part of a character.
std::string shortened(std::string_view text, size_t bytes);
// As one word of a shell command.
std::string shell_word(std::string_view text);

// "1 shard", "2 shards"
std::string counted(int64_t count, std::string_view noun);
std::string format_bytes(int64_t bytes);
std::string format_duration(double seconds);

}  // namespace bert
