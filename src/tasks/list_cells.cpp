#include "tasks/list_cells.h"

#include <algorithm>
#include <charconv>

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"
#include "tasks/label_spelling.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

// `find` gives the place of the next separator, which has `width` bytes.
template <class Find>
Names split_where(std::string_view text, size_t width, const Find& find) {
  Names items;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, find(text));
    if (!trim(part).empty()) items.emplace_back(trim(part));
    text.remove_prefix(std::min(text.size(), part.size() + width));
  }
  return items;
}

// `text` starts after a backslash, and loses the escape.
void take_escape(std::string_view& text, std::string& item) {
  const char kind = text.front();
  text.remove_prefix(1);
  const size_t digits = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
  const std::string hex(text.substr(0, digits));
  uint32_t code = 0;
  if (digits == 0 || hex.size() < digits ||
      std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr != hex.data() + hex.size()) {
    item += kind == 'n' ? '\n' : kind == 't' ? '\t' : kind == 'r' ? '\r' : kind;
    return;
  }
  text.remove_prefix(digits);
  const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  unicode::append(is_character ? code : unicode::kReplacement, item);
}

// Python puts commas between its strings, and NumPy only white space.
std::optional<Names> quoted_items(std::string_view text) {
  Names items;
  while (!text.empty()) {
    const char quote = text.front();
    text.remove_prefix(1);
    if (std::string_view(", \t\r\n").find(quote) != std::string_view::npos) continue;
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

// NumPy 2 prints the items of a Python list as np.int64(3) and np.str_('a').
std::string without_numpy_types(std::string text) {
  if (!text.starts_with("[np.")) return text;
  const std::string opening = text.substr(1, text.find('('));
  if (!opening.ends_with('(') || !text.ends_with(")]")) return text;
  const std::string joint = "), " + opening;
  std::string plain = "[";
  for (const std::string& item :
       split_at(std::string_view(text).substr(1 + opening.size(), text.size() - opening.size() - 3), joint)) {
    plain += (plain.size() > 1 ? ", " : "") + item;
  }
  return plain + "]";
}

Names json_items(const Json& list, const std::string& place) {
  Names items;
  for (const Json& item : list) {
    if (item.is_null() || item.is_structured()) {
      reject("{}: a list holds {}, which is neither text nor a number. Correct it, or name another column", place,
             shortened(json_line(item), 100));
    }
    items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return items;
}

}  // namespace

std::optional<Names> list_in(const Cell& cell, const std::string& place) {
  const std::string spelt = without_numpy_types(spelling_of(cell).value_or(""));
  const std::string_view text = trim(spelt);
  if (const Json value = text.starts_with('[') ? try_parse_json(text) : Json(); value.is_array()) {
    return json_items(value, place);
  }
  if (cell.kind == Cell::Kind::nested) {
    reject("{} has a record in place of a list. Name another column, or if pandas wrote it, use orient='records'",
           place);
  }
  if (text == "set()") return Names();
  const std::string brackets = text.size() < 2 ? "" : std::string{text.front(), text.back()};
  if (!is_any_of(brackets, {"[]", "()", "{}"})) return std::nullopt;

  const std::string_view inside = text.substr(1, text.size() - 2);
  const bool is_quoted = inside.starts_with('\'') || inside.starts_with('"');
  if (std::optional<Names> items = is_quoted ? quoted_items(inside) : std::nullopt) return items;
  Names numbers = split_items(inside, ", \t\r\n");
  const auto is_number = [](const std::string& item) {
    return label_as_number(item) || is_any_of(item, {"True", "False", "..."});
  };
  const bool are_numbers = std::ranges::all_of(numbers, is_number);
  // NumPy prints only the ends of a long list.
  if (brackets == "[]" && (is_quoted || (are_numbers && std::ranges::count(numbers, "...") > 0))) {
    reject("{}: the list {} is broken or cut short. Save the table as JSON Lines or Parquet", place,
           shortened(text, 100));
  }
  if (are_numbers) return numbers;
  // Words in running text may stand in brackets too.
  if (brackets == "()" || inside.starts_with(' ')) return std::nullopt;
  return split_items(inside, ",");
}

Names split_items(std::string_view text, std::string_view separators) {
  return split_where(text, 1, [&](std::string_view rest) { return rest.find_first_of(separators); });
}

Names split_at(std::string_view text, std::string_view separator) {
  return split_where(text, separator.size(), [&](std::string_view rest) { return rest.find(separator); });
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
      from_config_(label_names.begin(), label_names.end()) {}

void ClassNamer::name(Names& items, const std::string& place) const {
  if (!names_) return;
  for (std::string& item : items) {
    if (from_config_.contains(item)) continue;
    const std::optional<int64_t> number = whole_number_in(plain_spelling(item));
    if (!from_config_.empty() && (!number || *number < 0 || *number >= std::ssize(*names_))) {
      reject("{} has the label '{}', which is not among the {} of label_names. Correct one of them", place, item,
             names_->size());
    }
    if (number) item = name_of_class(*number, *names_, place);
  }
}

}  // namespace bert
