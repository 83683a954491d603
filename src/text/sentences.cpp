#include "text/sentences.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "text/unicode.h"

namespace bert {
namespace {

constexpr std::u32string_view kSpacedStops = U".!?…؟۔।॥։።‼";  // white space must follow
constexpr std::u32string_view kCjkStops = U"。！？｡";
constexpr std::u32string_view kClosers = U"\"')]”’»」』）】》";

// Sorted. These end no sentence, although a capital or a digit often follows them.
constexpr std::array<std::string_view, 53> kAbbreviations = {
    "al",  "approx", "apr",    "aug", "ave",  "capt", "cf",  "ch",  "co",  "col", "corp", "dec",  "dept", "dr",
    "eq",  "esq",    "feb",    "fig", "figs", "ft",   "gen", "gov", "hon", "inc", "jan",  "jr",   "jul",  "jun",
    "lt",  "ltd",    "messrs", "mr",  "mrs",  "ms",   "mt",  "nov", "nr",  "oct", "pp",   "prof", "ref",  "rep",
    "rev", "sec",    "sen",    "sep", "sept", "sgt",  "sr",  "st",  "viz", "vol", "vs"};
static_assert(std::ranges::is_sorted(kAbbreviations));

// The first bytes of the stops.
constexpr auto kMayStop = [] {
  std::array<bool, 256> table{};
  for (const std::u32string_view stops : {kSpacedStops, kCjkStops}) {
    for (const char32_t code : stops)
      table[code < 0x80 ? code : code < 0x800 ? 0xC0 | code >> 6 : 0xE0 | code >> 12] = true;
  }
  return table;
}();

bool is_one_of(char32_t code, std::u32string_view codes) { return codes.find(code) != std::u32string_view::npos; }
bool is_capital(char byte) { return byte >= 'A' && byte <= 'Z'; }
bool is_letter(char byte) { return is_capital(byte) || (byte >= 'a' && byte <= 'z'); }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// For the text before a full stop.
bool ends_with_abbreviation(std::string_view before, char32_t next) {
  size_t letters = 0;
  while (letters < before.size() && letters < 7 && is_letter(before[before.size() - 1 - letters])) ++letters;
  const std::string_view word = before.substr(before.size() - letters);
  before.remove_suffix(letters);
  if (letters == 0) {  // the number of a list's item
    return before.size() < 16 && !trim(before).empty() && std::ranges::all_of(trim(before), is_digit);
  }
  if (!before.empty() && (static_cast<unsigned char>(before.back()) >= 0x80 || before.back() == '\'')) return false;
  if (letters == 1) return before.empty() || !is_digit(before.back());  // an initial, or the end of "e.g."
  if (word == "No" || word == "no") return next < 0x80 && is_digit(static_cast<char>(next));
  return std::ranges::binary_search(kAbbreviations, std::string_view(to_lower(word)));
}

size_t skip_while(std::string_view text, size_t at, bool (*holds)(char32_t)) {
  while (at < text.size()) {
    const auto [code, bytes] = unicode::decode(text.substr(at));
    if (!holds(code)) break;
    at += bytes;
  }
  return at;
}

bool is_unseen(char32_t code) { return (unicode::traits_of(code) & (unicode::kSpace | unicode::kDropped)) != 0; }
bool is_stop_or_closer(char32_t code) {
  return code != ' ' && (is_one_of(code, kSpacedStops) || is_one_of(code, kCjkStops) || is_one_of(code, kClosers));
}

// Where the first sentence ends, or npos if the text ends inside it. In cased text no sentence starts in lower case.
size_t find_sentence_end(std::string_view text, bool is_cased) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (!kMayStop[static_cast<unsigned char>(text[at])]) continue;
    const char32_t stop = unicode::decode(text.substr(at)).code;
    if (!is_one_of(stop, kSpacedStops) && !is_one_of(stop, kCjkStops)) continue;
    const size_t end = skip_while(text, at, is_stop_or_closer);
    if (is_one_of(stop, kCjkStops)) return end;
    const size_t next = skip_while(text, end, is_unseen);
    const char32_t first = next < text.size() ? unicode::decode(text.substr(next)).code : 0;
    const bool is_apart = next > end || next == text.size();
    if (is_apart && !(is_cased && unicode::is_lower(first)) && first != ',' && first != '.' &&
        !(stop == '.' && ends_with_abbreviation(text.substr(0, at), first))) {
      return end;
    }
    at = end - 1;
  }
  return std::string_view::npos;
}

bool has_capital(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto [code, bytes] = unicode::decode(text.substr(at));
    if (code < 0x80 ? is_capital(text[at]) : unicode::is_upper(code)) return true;
    at += bytes;
  }
  return false;
}

}  // namespace

bool is_blank(std::string_view text) {
  if (const size_t first = text.find_first_not_of(' ');
      first < text.size() && text[first] > ' ' && text[first] <= '~') {
    return false;
  }
  const auto leaves_no_token = [](char32_t code) {
    return (unicode::traits_of(code) & (unicode::kSpace | unicode::kDropped | unicode::kMark)) != 0;
  };
  return skip_while(text, 0, leaves_no_token) == text.size();
}

void append_sentences(std::string_view line, std::string& text) {
  const bool is_cased = has_capital(line);
  for (size_t end = 0; (end = find_sentence_end(line, is_cased)) < line.size() && !is_blank(line.substr(end));) {
    text.append(line.substr(0, end)) += '\n';
    line.remove_prefix(end);
  }
  text += line;
}

bool looks_wrapped(std::string_view line) {
  line = trim(line);
  if (line.size() > 200) return false;
  // The last word decides, with enough before it to tell a year from a list's number.
  line.remove_prefix(line.size() - std::min<size_t>(line.size(), 24));
  for (size_t end = 0; (end = find_sentence_end(line, false)) != std::string_view::npos; line.remove_prefix(end)) {
    if (is_blank(line.substr(end))) return false;
  }
  return true;
}

}  // namespace bert
