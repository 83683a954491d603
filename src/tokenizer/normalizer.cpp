#include "tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "tokenizer/unicode.h"

namespace bert {
namespace {

using unicode::traits_of;

// A charsmap is the size of a double-array trie, that trie, and then the replacements, each ended by a zero byte.
// Returns the replacement for the shortest start of `text` that has one.
std::optional<std::string_view> look_up(std::string_view charsmap, std::string_view text) {
  const auto word_at = [&](size_t index) {
    uint32_t word = 0;
    if (4 * index + 4 <= charsmap.size()) std::memcpy(&word, &charsmap[4 * index], 4);
    return word;
  };
  const auto unit_at = [&](size_t node) { return word_at(node + 1); };
  const auto offset_of = [](uint32_t unit) { return unit >> 10 << ((unit & 0x200) >> 6); };
  size_t node = offset_of(unit_at(0));
  for (const unsigned char byte : text) {
    node ^= byte;
    const uint32_t unit = unit_at(node);
    if (byte == 0 || (unit & 0x800000FF) != byte) break;
    node ^= offset_of(unit);
    if ((unit & 0x100) == 0) continue;
    const size_t start = std::min(charsmap.size(), size_t{4} + word_at(0) + (unit_at(node) & 0x7FFFFFFF));
    return charsmap.substr(start, charsmap.find('\0', start) - start);
  }
  return std::nullopt;
}

}  // namespace

std::string TextRules::describe() const {
  return std::string(lower_case ? "lower-cased" : "cased") + (strip_accents ? ", accents stripped" : ", accents kept") +
         (kind == TokenizerKind::wordpiece && !isolate_cjk ? ", CJK not split" : "");
}

// `replace` appends to its second argument what becomes of its first.
template <class Replace>
void Normalizer::replace_each(const Replace& replace) {
  next_letters_.clear();
  for (const Letter& letter : letters_) {
    codes_.clear();
    replace(letter.code, codes_);
    for (const char32_t code : codes_) next_letters_.push_back({code, letter.origin});
  }
  letters_.swap(next_letters_);
}

void Normalizer::clean() {
  replace_each([&](char32_t code, std::u32string& codes) {
    const uint8_t traits = traits_of(code);
    if ((traits & unicode::kDropped) != 0) return;
    const bool stands_alone = rules_.isolate_cjk && (traits & unicode::kCjk) != 0;
    if (stands_alone) codes += U' ';
    codes += (traits & unicode::kSpace) != 0 ? U' ' : code;
    if (stands_alone) codes += U' ';
  });
}

// `` and '' become ".
void Normalizer::join_quotes() {
  next_letters_.clear();
  for (size_t i = 0; i < letters_.size(); ++i) {
    Letter letter = letters_[i];
    if ((letter.code == '`' || letter.code == '\'') && i + 1 < letters_.size() && letters_[i + 1].code == letter.code) {
      letter = {'"', {letter.origin.begin, letters_[++i].origin.end}};
    }
    next_letters_.push_back(letter);
  }
  letters_.swap(next_letters_);
}

void Normalizer::strip_accents() {
  const bool is_bert = rules_.kind == TokenizerKind::wordpiece;
  replace_each([&](char32_t code, std::u32string& codes) {
    unicode::append_decomposed(code, is_bert ? unicode::Form::nfd : unicode::Form::nfkd, codes);
  });
  // Decomposing also sorts each run of marks, which shows in those that BERT keeps. The places stay in order.
  const auto class_of = [](const Letter& letter) { return unicode::combining_class(letter.code); };
  for (auto run = letters_.begin(); run != letters_.end();) {
    const auto end = std::ranges::find(run, letters_.end(), 0, class_of);
    if (!std::ranges::is_sorted(run, end, {}, class_of)) {
      next_letters_.assign(run, end);
      std::ranges::stable_sort(next_letters_, {}, class_of);
      for (const Letter& sorted : next_letters_) run++->code = sorted.code;
    }
    run = end == letters_.end() ? end : end + 1;
  }
  const uint8_t stripped = is_bert ? unicode::kAccent : unicode::kMark;
  std::erase_if(letters_, [&](const Letter& letter) { return (traits_of(letter.code) & stripped) != 0; });
}

// Hugging Face looks up a grapheme of under six bytes as a whole, and failing that its characters one by one.
void Normalizer::apply_charsmap() {
  next_letters_.clear();
  std::string bytes;
  const auto replace = [&](size_t first, size_t end) {
    bytes.clear();
    for (size_t i = first; i < end; ++i) unicode::append(letters_[i].code, bytes);
    const auto replacement = bytes.size() < 6 ? look_up(rules_.charsmap, bytes) : std::nullopt;
    for (std::string_view rest = replacement.value_or(""); !rest.empty();) {
      const unicode::Decoded decoded = unicode::decode(rest);
      next_letters_.push_back({decoded.code, {letters_[first].origin.begin, letters_[end - 1].origin.end}});
      rest.remove_prefix(decoded.bytes);
    }
    return replacement.has_value();
  };
  utf8proc_int32_t state = 0;
  const auto breaks_before = [&](size_t i) {
    return i == letters_.size() ||
           utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(letters_[i - 1].code),
                                            static_cast<utf8proc_int32_t>(letters_[i].code), &state);
  };
  for (size_t first = 0, end = 1; first < letters_.size(); first = end++) {
    while (!breaks_before(end)) ++end;
    if (end - first > 1 && replace(first, end)) continue;
    for (size_t i = first; i < end; ++i) {
      if (!replace(i, i + 1)) next_letters_.push_back(letters_[i]);
    }
  }
  letters_.swap(next_letters_);
}

std::string_view Normalizer::normalize(std::string_view text) {
  origins_.clear();
  const bool is_bert = rules_.kind == TokenizerKind::wordpiece;
  if (is_bert && std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; })) {
    result_ = text;
    for (char& byte : result_) byte += rules_.lower_case && byte >= 'A' && byte <= 'Z' ? 'a' - 'A' : 0;
    return result_;
  }
  letters_.clear();
  for (size_t at = 0; at < text.size(); at = letters_.back().origin.end) {
    const unicode::Decoded decoded = unicode::decode(text.substr(at));
    letters_.push_back({decoded.code, {at, at + decoded.bytes}});
  }
  is_bert ? clean() : join_quotes();
  if (rules_.strip_accents) strip_accents();
  if (rules_.lower_case) replace_each(unicode::append_lower);
  if (!rules_.charsmap.empty()) apply_charsmap();
  result_.clear();
  for (const Letter& letter : letters_) {
    unicode::append(letter.code, result_);
    while (origins_.size() < result_.size()) origins_.push_back(letter.origin);
  }
  return result_;
}

Span Normalizer::origin_of(std::string_view part) const {
  const size_t first = part.data() - result_.data();
  if (origins_.empty()) return {first, first + part.size()};
  return {origins_[first].begin, origins_[first + part.size() - 1].end};
}

const std::vector<std::string_view>& Normalizer::words_of(std::string_view part) {
  words_.clear();
  size_t start = 0;
  const auto cut = [&](size_t end, size_t next_start) {
    if (end > start) words_.push_back(part.substr(start, end - start));
    start = next_start;
  };
  const bool is_bert = rules_.kind == TokenizerKind::wordpiece;
  for (size_t at = 0; at < part.size();) {
    const auto [code, bytes] = unicode::decode(part.substr(at));
    const uint8_t traits = traits_of(code);
    if ((traits & unicode::kSpace) != 0) {
      cut(at, at + bytes);
    } else if (is_bert ? (traits & unicode::kPunctuation) != 0 : code == U'▁') {
      cut(at, at);
      if (is_bert) cut(at + bytes, at + bytes);
    }
    at += bytes;
  }
  cut(part.size(), 0);
  return words_;
}

}  // namespace bert
