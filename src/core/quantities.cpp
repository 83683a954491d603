#include "core/quantities.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

// Removes a leading number, and any spaces after it, from `text`.
std::optional<double> take_number(std::string_view& text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) == 0) return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  text = trim(text.substr(end - text.data()));
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

// The seconds in numbers that are each followed by one of `marks`, in that order. The end of the text is a space.
std::optional<double> sum_of_parts(std::string_view text, std::string_view marks, bool may_skip) {
  constexpr std::array kUnits = {86400.0, 3600.0, 60.0, 1.0};
  double seconds = 0;
  for (size_t unit = kUnits.size() - marks.size(); unit < kUnits.size(); ++unit, marks.remove_prefix(1)) {
    std::string_view rest = text;
    const std::optional<double> number = take_number(rest);
    if (number && (rest.empty() ? ' ' : rest[0]) == marks[0]) {
      seconds += *number * kUnits[unit];
      text = trim(rest.substr(rest.empty() ? 0 : 1));
    } else if (!may_skip) {
      return std::nullopt;
    }
  }
  return text.empty() ? std::optional(seconds) : std::nullopt;
}

}  // namespace

double parse_duration(std::string_view text, std::string_view place) {
  const std::string lower = to_lower(trim(text));
  for (const std::string_view marks : {"dhms", ":: ", "-:: "}) {
    const std::optional<double> seconds = sum_of_parts(lower, marks, marks == "dhms");
    if (seconds > 0 && seconds < 1e9) return *seconds;
  }
  reject("{} is '{}', which is not a length of time. Write it like 90s, 30m, 6h or 05:30:00", place, text);
}

int64_t parse_bytes(std::string_view text, std::string_view place) {
  const std::string lower = to_lower(trim(text));
  std::string_view unit = lower;
  const double number = take_number(unit).value_or(0);
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (power != std::string_view::npos && (unit.size() == 1 || unit.substr(1) == "b" || unit.substr(1) == "ib")) {
    const double bytes = std::ldexp(number, 10 * (static_cast<int>(power) + 1));
    if (bytes >= 1 && bytes < 0x1p60) return static_cast<int64_t>(bytes);
  }
  reject("{} is '{}', which is not a size. Write it like 40G or 512M", place, text);
}

bool has_unit(std::string_view text) {
  text = trim(text);
  return !text.empty() && std::isalpha(static_cast<unsigned char>(text.back())) != 0;
}

int64_t parse_count(std::string_view text, std::string_view place) {
  constexpr std::array kUnits = {1e3, 1e6, 1e9, 1e12};
  const std::string lower = to_lower(trim(text));
  std::string_view unit = lower;
  const std::optional<double> number = take_number(unit);
  const size_t index = unit.size() == 1 ? std::string_view("kmbt").find(unit[0]) : std::string_view::npos;
  if (number && index != std::string_view::npos) {
    const double count = *number * kUnits.at(index);
    if (count < 0x1p53 && std::abs(count - std::round(count)) <= count * 1e-15) return std::llround(count);
  }
  reject("{} is '{}', which is not a whole count. Write it like 65536, 2e9, 4M, 50B or 1.7T", place, text);
}

}  // namespace bert
