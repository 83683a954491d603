#include "tasks/label_spelling.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "core/text.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::vector<std::string> parts_of(std::string_view label, const char* separators) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= label.size();) {
    const size_t end = std::min(label.find_first_of(separators, start), label.size());
    parts.emplace_back(trim(label.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

// What follows the decimal point or comma.
std::string_view decimals_of(std::string_view number) {
  const size_t mark = number.find_first_of(".,");
  return mark == std::string_view::npos ? "" : number.substr(mark + 1);
}

// As JSON and Python write a list. [MASK] is a name.
bool is_bracketed_list(std::string_view label) {
  if (!label.starts_with('[') || !label.ends_with(']')) return false;
  const std::string_view items = trim(label.substr(1, label.size() - 2));
  return items.starts_with('"') || items.starts_with('\'') ||
         items.find_first_not_of("0123456789., ") == std::string_view::npos;
}

bool joins_other_labels(const std::string& label, const Spellings& labels) {
  const std::vector<std::string> parts = parts_of(label, ",;|");
  return parts.size() > 1 && parts[0] != parts[1] &&
         std::ranges::all_of(parts, [&](const std::string& part) { return labels.contains(part); });
}

bool joins_whole_numbers(const std::string& label) {
  const std::vector<std::string> parts = parts_of(label, ",;|");
  return parts.size() > 1 && std::ranges::all_of(parts, is_digits) && !has_thousands_commas(label);
}

// 0,3 is a number with a decimal comma, unless the rest of the column speaks against that.
std::optional<std::string> find_list_among_numbers(const Spellings& labels) {
  std::vector<std::string> with_comma;
  std::set<size_t> widths;
  for (const std::string& label : labels) {
    if (!label_as_number(label)) continue;
    widths.insert(decimals_of(label).size());
    if (label.find(',') != std::string::npos) with_comma.push_back(label);
  }
  if (std::ranges::all_of(with_comma, has_thousands_commas)) return std::nullopt;
  // A program that pads 2,1 to 2,10 pads all its numbers.
  for (const std::string& label : with_comma) {
    if (widths.size() > 1 && decimals_of(label).size() > 1 && label.ends_with('0')) return label;
  }
  const auto is_half = [](const std::string& label) { return label.ends_with(",5"); };
  const auto is_pair = [&](const std::string& label) { return joins_other_labels(label, labels); };
  if (std::ranges::all_of(with_comma, is_pair) && !std::ranges::all_of(with_comma, is_half)) return with_comma[0];
  return std::nullopt;
}

}  // namespace

std::optional<double> label_as_number(std::string label) {
  std::ranges::replace(label, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), value);
  if (error != std::errc() || end != label.data() + label.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool has_thousands_commas(const std::string& label) {
  const std::vector<std::string> groups = parts_of(std::string_view(label).substr(label.starts_with('-') ? 1 : 0), ",");
  const auto is_full = [](const std::string& group) { return group.size() == 3; };
  return groups.size() > 1 && std::ranges::all_of(groups, is_digits) && groups[0].size() <= 3 &&
         !groups[0].starts_with('0') && std::all_of(groups.begin() + 1, groups.end(), is_full);
}

bool has_fraction(const std::string& label) {
  const double number = label_as_number(label).value_or(0);
  return number != std::floor(number);
}

std::string plain_spelling(const std::string& label) {
  if (const std::string lower = to_lower(label); lower == "true" || lower == "false") return lower;
  // Three zeros may be a thousand.
  const std::string_view decimals = decimals_of(label);
  const bool is_padded = (decimals == "0" || decimals == "00") && label.size() > decimals.size() + 1;
  return is_padded && label_as_number(label) ? label.substr(0, label.size() - decimals.size() - 1) : label;
}

std::string rough_spelling(const std::string& label) {
  const std::string plain = plain_spelling(label);
  if (is_digits(plain)) return plain.substr(std::min(plain.find_first_not_of('0'), plain.size() - 1));
  std::u32string codes;
  for (const char32_t code : unicode::codes_of(plain)) {
    if ((unicode::traits_of(code) & (unicode::kSpace | unicode::kDropped)) == 0) unicode::append_lower(code, codes);
  }
  return unicode::text_of(codes);
}

std::optional<std::string> find_list(const Spellings& labels) {
  for (const std::string& label : labels) {
    if (label_as_number(label)) continue;
    if (is_bracketed_list(label) || joins_other_labels(label, labels) || joins_whole_numbers(label)) return label;
  }
  return find_list_among_numbers(labels);
}

std::optional<std::string> find_section_code(const Spellings& labels) {
  // Scores that several programs wrote have twins too, but those are such as 2.5 and 2.50, or 3.8 and 3.800.
  constexpr int kMostSections = 24;
  std::optional<std::string> twin;
  for (const std::string& label : labels) {
    const std::string_view section = decimals_of(label);
    if (section.empty() || section == "0") continue;
    if (section.starts_with('0') || label_as_number(std::string(section)) > kMostSections) return std::nullopt;
    if (!twin && section.ends_with('0') && labels.contains(label.substr(0, label.size() - 1))) twin = label;
  }
  return twin;
}

}  // namespace bert
