#include "tasks/list_cells.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

constexpr std::string_view kListSpaces = " \t\r\n";

// `text` starts after a backslash, and loses the escape.
void take_escape(std::string_view& text, std::string& item) {
  const char kind = text.front();
  text.remove_prefix(1);
  const size_t digits = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
  uint32_t code = 0;
  if (digits == 0 || digits > text.size() ||
      std::from_chars(text.data(), text.data() + digits, code, 16).ptr != text.data() + digits) {
    item += kind == 'n' ? '\n' : kind == 't' ? '\t' : kind == 'r' ? '\r' : kind;
    return;
  }
  text.remove_prefix(digits);
  const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  unicode::append(is_character ? code : unicode::kReplacement, item);
}

// Python puts commas between its strings, and NumPy only white space.
std::optional<Names> quoted_items(std::string_view text) {
  const auto is_between_items = [](char letter) {
    return letter == ',' || kListSpaces.find(letter) != kListSpaces.npos;
  };
  Names items;
  while (!text.empty()) {
    const char quote = text.front();
    text.remove_prefix(1);
    if (is_between_items(quote)) continue;
    if (quote != '\'' && quote != '"') return std::nullopt;
    std::string& item = items.emplace_back();
    while (!text.starts_with(quote)) {
      if (text.size() < 2) return std::nullopt;
      const char letter = text.front();
      text.remove_prefix(1);
      letter == '\\' ? take_escape(text, item) : item.push_back(letter);
    }
    text.remove_prefix(1);
  }
  return items;
}

Names json_items(const Json& list, const std::string& place) {
  Names items;
  for (const Json& item : list) {
    if (item.is_null() || item.is_structured()) {
      reject("{}: a list holds {}, which is neither text nor a number. Correct it, or name another column", place,
             json_line(item).substr(0, 100));
    }
    items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return items;
}

}  // namespace

std::optional<Names> list_in(const Cell& cell, const std::string& place) {
  const std::string spelt = spelling_of(cell).value_or("");
  const std::string_view text = trim(spelt);
  if (const Json value = text.starts_with('[') ? try_parse_json(text) : Json(); value.is_array()) {
    return json_items(value, place);
  }
  if (cell.kind == Cell::Kind::nested) reject("{} has a record in place of a list. Name another column", place);
  if (text.size() < 2) return std::nullopt;
  const std::string brackets = {text.front(), text.back()};
  const std::string_view inside = trim(text.substr(1, text.size() - 2));
  if (is_any_of(brackets, {"[]", "()", "{}"}) && (inside.starts_with('\'') || inside.starts_with('"'))) {
    if (std::optional<Names> items = quoted_items(inside)) return items;
    if (brackets != "[]") return std::nullopt;
    reject("{}: the list {} is broken or cut short. Save the table as JSON Lines or Parquet", place,
           text.substr(0, 100));
  }
  if (brackets != "[]") return std::nullopt;
  return split_items(inside, inside.find(',') != inside.npos ? "," : kListSpaces);
}

Names split_items(std::string_view text, std::string_view separators) {
  Names items;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find_first_of(separators));
    if (!trim(part).empty()) items.emplace_back(trim(part));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  return items;
}

KeyTable<ListOptions> ListOptions::keys() {
  KeyType<Names> names = key_type::texts();
  names.read = [read = names.read](const Section& section, std::string_view key) {
    std::optional<Names> given = read(section, key);
    if (given && std::set(given->begin(), given->end()).size() < given->size()) {
      section.refuse(key, "has a name twice. Give each number its own");
    }
    return given;
  };
  KeyTable<ListOptions> keys = {{"label_names", &ListOptions::label_names, names, KeyRole::local,
                                 "The names of the labels 0, 1, 2 and so on, for data that has only their numbers."}};
  add_keys(keys, "", &ListOptions::columns, ColumnChoice::keys());
  add_keys(keys, "", &ListOptions::splits, SplitChoice::keys());
  return keys;
}

ClassNamer::ClassNamer(const Names& label_names, ClassNames declared)
    : names_(label_names.empty() ? std::move(declared) : std::make_shared<const Names>(label_names)),
      are_from_config_(!label_names.empty()) {}

void ClassNamer::name(Names& items, const std::string& place) const {
  if (!names_) return;
  for (std::string& item : items) {
    const std::optional<int64_t> number = whole_number_in(item);
    if (are_from_config_ &&
        (number ? *number < 0 || *number >= std::ssize(*names_) : std::ranges::count(*names_, item) == 0)) {
      reject("{} has the label '{}', which is not among the {} of label_names. Correct one of them", place, item,
             names_->size());
    }
    if (number) item = name_of_class(*number, *names_, place);
  }
}

}  // namespace bert
