#include "tasks/squad_marks.h"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <sstream>

#include "tasks/squad_treebank.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

using Units = std::vector<std::string>;

// KorQuAD's script makes spaces of these, and CMRC's drops its own.
constexpr std::u32string_view kKorquadMarks = U"'\"()<>《》\u3008\u3009‘’";
constexpr std::u32string_view kCmrcMarks = U"-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』";

// These three follow Python: str.isalpha, the regular expression \w, and str.split.
bool is_letter(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(point));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_in_word(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(point));
  return is_letter(point) || (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

bool is_space(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(point));
  return (point >= 0x09 && point <= 0x0D) || (point >= 0x1C && point <= 0x1F) || point == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::u32string lower_case(const std::u32string& points) {
  std::u32string lower;
  for (size_t i = 0; i < points.size(); ++i) {
    const bool is_final_sigma =
        points[i] == U'\u03A3' && i > 0 && is_letter(points[i - 1]) && !is_letter(points[i + 1]);
    lower += is_final_sigma ? U'\u03C2' : static_cast<char32_t>(utf8proc_tolower(static_cast<int32_t>(points[i])));
    if (points[i] == U'\u0130') lower += U'\u0307';
  }
  return lower;
}

void blank_articles(std::u32string& points) {
  for (auto word = points.begin(); word != points.end();) {
    const auto end = std::find_if_not(word, points.end(), is_in_word);
    const std::u32string_view letters(word, end);
    if (letters == U"a" || letters == U"an" || letters == U"the") std::fill(word, end, U' ');
    word = std::find_if(end, points.end(), is_in_word);
  }
}

std::string with_single_spaces(const std::u32string& points) {
  std::string text;
  for (size_t i = 0; i < points.size(); ++i) {
    if (is_space(points[i])) continue;
    if (!text.empty() && is_space(points[i - 1])) text += ' ';
    unicode::append(points[i], text);
  }
  return text;
}

// Inner spaces stay as they are, and so do those that a dropped mark lays bare.
std::string normalize_for_cmrc(std::u32string points) {
  while (!points.empty() && is_space(points.back())) points.pop_back();
  points.erase(points.begin(), std::ranges::find_if_not(points, is_space));
  std::erase_if(points, [](char32_t point) { return kCmrcMarks.find(point) != std::u32string_view::npos; });
  return unicode::text_of(points);
}

Units cmrc_units(std::u32string points) {
  std::ranges::replace_if(points, is_space, U' ');
  const auto is_chinese = [](char32_t point) { return point >= 0x4E00 && point <= 0x9FA5; };
  Units units;
  for (auto start = points.begin(); start != points.end();) {
    const auto end = is_chinese(*start) ? start + 1 : std::find_if(start, points.end(), is_chinese);
    for (const std::u32string& word : treebank_words({start, end})) units.push_back(unicode::text_of(word));
    start = end;
  }
  return units;
}

size_t count_shared(Units ours, Units theirs) {
  std::ranges::sort(ours);
  std::ranges::sort(theirs);
  Units shared;
  std::ranges::set_intersection(ours, theirs, std::back_inserter(shared));
  return shared.size();
}

size_t longest_shared_run(const Units& ours, const Units& theirs) {
  std::vector<size_t> runs(theirs.size() + 1);  // of those that end with our latest unit, by where they end in theirs
  size_t longest = 0;
  for (const std::string& unit : ours) {
    for (size_t end = theirs.size(); end > 0; --end) {
      runs[end] = unit == theirs[end - 1] ? runs[end - 1] + 1 : 0;
      longest = std::max(longest, runs[end]);
    }
  }
  return longest;
}

}  // namespace

std::string normalize_answer(std::string_view text, SquadScorer scorer) {
  std::u32string points = lower_case(unicode::codes_of(text));
  if (scorer == SquadScorer::cmrc) return normalize_for_cmrc(std::move(points));
  if (scorer == SquadScorer::korquad) {
    const auto is_mark = [](char32_t point) { return kKorquadMarks.find(point) != std::u32string_view::npos; };
    std::ranges::replace_if(points, is_mark, U' ');
  }
  std::erase_if(points, [](char32_t point) { return point < 128 && std::ispunct(static_cast<int>(point)) != 0; });
  if (scorer == SquadScorer::squad) blank_articles(points);
  return with_single_spaces(points);
}

Units answer_units(std::string_view normalized, SquadScorer scorer) {
  if (scorer == SquadScorer::cmrc) return cmrc_units(unicode::codes_of(normalized));
  if (scorer == SquadScorer::squad) {
    std::istringstream stream{std::string(normalized)};
    return {std::istream_iterator<std::string>(stream), {}};
  }
  Units characters;
  for (const char32_t point : unicode::codes_of(normalized)) {
    if (point != ' ') unicode::append(point, characters.emplace_back());
  }
  return characters;
}

Marks mark_answer(const std::string& predicted, const std::string& gold, SquadScorer scorer) {
  const Units ours = answer_units(predicted, scorer);
  const Units theirs = answer_units(gold, scorer);
  const size_t shared = scorer == SquadScorer::cmrc ? longest_shared_run(ours, theirs) : count_shared(ours, theirs);
  const double f1 =
      shared == 0 ? 0 : 2 * static_cast<double>(shared) / static_cast<double>(ours.size() + theirs.size());
  return {predicted == gold ? 1.0 : 0.0, f1};
}

}  // namespace bert
