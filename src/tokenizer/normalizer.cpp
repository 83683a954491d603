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

void Normalizer::drop_letters(unicode::Trait trait) {
  std::erase_if(letters_, [&](const Letter& letter) { return (traits_of(letter.code) & trait) != 0; });
}

void Normalizer::apply(const normalizers::Bert& step) {
  replace_each([&](char32_t code, std::u32string& codes) {
    const uint8_t traits = traits_of(code);
    if (step.clean_text && (traits & unicode::kDropped) != 0) return;
    const bool stands_alone = step.isolate_cjk && (traits & unicode::kCjk) != 0;
    if (stands_alone) codes += U' ';
    codes += step.clean_text && (traits & unicode::kSpace) != 0 ? U' ' : code;
    if (stands_alone) codes += U' ';
  });
  if (step.strip_accents) {
    apply(normalizers::Decompose{unicode::Form::nfd});
    drop_letters(unicode::kAccent);
  }
  if (step.lower_case) apply(normalizers::Lowercase());
}

void Normalizer::apply(const normalizers::Replace& step) {
  const auto find_from = [&](auto from) {
    return std::ranges::search(from, letters_.end(), step.pattern.begin(), step.pattern.end(), {}, &Letter::code);
  };
  auto copied = letters_.begin();
  auto match = find_from(copied);
  if (match.empty()) return;
  next_letters_.clear();
  for (; !match.empty(); match = find_from(copied)) {
    next_letters_.insert(next_letters_.end(), copied, match.begin());
    for (const char32_t code : step.content) {
      next_letters_.push_back({code, {match.front().origin.begin, match.back().origin.end}});
    }
    copied = match.end();
  }
  next_letters_.insert(next_letters_.end(), copied, letters_.end());
  letters_.swap(next_letters_);
}

void Normalizer::apply(const normalizers::Decompose& step) {
  replace_each([&](char32_t code, std::u32string& codes) { unicode::append_decomposed(code, step.form, codes); });
  // Unicode also has each run of marks sorted by class. Only the codes move, so that the origins stay in order.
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
}

void Normalizer::apply(const normalizers::StripAccents& /*step*/) { drop_letters(unicode::kMark); }

void Normalizer::apply(const normalizers::Lowercase& /*step*/) { replace_each(unicode::append_lower); }

// Hugging Face looks up a grapheme of under six bytes as a whole, and failing that its characters one by one.
void Normalizer::apply(const normalizers::Precompiled& step) {
  next_letters_.clear();
  std::string bytes;
  const auto replace = [&](size_t first, size_t end) {
    bytes.clear();
    for (size_t i = first; i < end; ++i) unicode::append(letters_[i].code, bytes);
    const auto replacement = bytes.size() < 6 ? look_up(step.charsmap, bytes) : std::nullopt;
    for (std::string_view rest = replacement.value_or(""); !rest.empty();) {
      const unicode::Decoded decoded = unicode::decode(rest);
      next_letters_.push_back({decoded.code, {letters_[first].origin.begin, letters_[end - 1].origin.end}});
      rest.remove_prefix(decoded.bytes);
    }
    return replacement.has_value();
  };
  utf8proc_int32_t state = 0;
  const auto is_printable_ascii = [&](size_t i) { return letters_[i].code >= ' ' && letters_[i].code <= '~'; };
  const auto breaks_before = [&](size_t i) {
    if (i < letters_.size() && is_printable_ascii(i - 1) && is_printable_ascii(i)) {
      state = 0;  // two such letters never join, and the library need not be asked
      return true;
    }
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
  // Most text is printable ASCII, in which the other steps change only the case.
  if (!has_replacements_ && std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; })) {
    result_ = text;
    if (!lowers_case_) return result_;
    for (char& byte : result_) byte += byte >= 'A' && byte <= 'Z' ? 'a' - 'A' : 0;
    return result_;
  }
  letters_.clear();
  for (size_t at = 0; at < text.size(); at = letters_.back().origin.end) {
    const unicode::Decoded decoded = unicode::decode(text.substr(at));
    letters_.push_back({decoded.code, {at, at + decoded.bytes}});
  }
  for (const normalizers::Step& step : pipeline_.normalizers) {
    std::visit([&](const auto& chosen) { apply(chosen); }, step);
  }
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

}  // namespace bert
