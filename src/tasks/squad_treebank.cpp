#include "tasks/squad_treebank.h"

#include <algorithm>
#include <array>

namespace bert {
namespace {

bool is_among(char32_t point, std::u32string_view points) { return points.find(point) != std::u32string_view::npos; }

// Only closing marks may follow it.
size_t final_full_stop(std::u32string_view text) {
  const size_t last = text.find_last_not_of(U"])}>\"'\u00BB ");
  const bool is_stop = last != std::u32string_view::npos && last > 0 && text[last] == '.' && text[last - 1] != '.';
  return is_stop ? last : std::u32string_view::npos;
}

// Puts spaces around the marks that are words by themselves.
std::u32string with_marks_apart(std::u32string_view text) {
  const size_t full_stop = final_full_stop(text);
  std::u32string apart;
  for (size_t i = 0; i < text.size(); ++i) {
    const char32_t next = i + 1 < text.size() ? text[i + 1] : U' ';
    std::u32string_view word = text.substr(i, 1);
    if (text[i] == '"') {
      word = i == 0 || is_among(text[i - 1], U" ([{<\u00AB\u2018\u201E") ? U"``" : U"''";
    } else if (text[i] == '.' && next == '.') {
      word = text.substr(i, text.find_first_not_of('.', i) - i);
      i += word.size() - 1;
    } else if (i != full_stop && !is_among(text[i], U";@#$%&?!()[]{}<>\u00AB\u00BB\u2018\u201E") &&
               (text[i] != ',' || (next >= '0' && next <= '9'))) {
      apart += text[i];
      continue;
    }
    apart.append(U" ").append(word).append(U" ");
  }
  return apart;
}

// Where a word such as isn't or cannot is cut in two, or its size.
size_t start_of_clitic(std::u32string_view word) {
  constexpr std::array<std::u32string_view, 6> kFused = {U"cannot", U"gimme", U"gonna", U"gotta", U"lemme", U"wanna"};
  if (std::ranges::count(kFused, word) > 0) return 3;
  for (const std::u32string_view ending : {U"'", U"'s", U"'m", U"'d", U"'ll", U"'re", U"'ve", U"n't"}) {
    if (word.size() <= ending.size() || !word.ends_with(ending)) continue;
    if (const size_t start = word.size() - ending.size(); word[start - 1] != '\'') return start;
  }
  return word.size();
}

}  // namespace

std::vector<std::u32string> treebank_words(std::u32string_view text) {
  const std::u32string apart = with_marks_apart(text);
  std::vector<std::u32string> words;
  for (size_t start = apart.find_first_not_of(' '); start != std::u32string::npos;) {
    const std::u32string word = apart.substr(start, apart.find(' ', start) - start);
    const size_t cut = start_of_clitic(word);
    words.push_back(word.substr(0, cut));
    if (cut < word.size()) words.push_back(word.substr(cut));
    start = apart.find_first_not_of(' ', start + word.size());
  }
  return words;
}

}  // namespace bert
