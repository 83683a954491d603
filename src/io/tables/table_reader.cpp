#include "io/tables/table_reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/errors.h"
#include "core/text.h"
#include "io/file_kinds.h"
#include "io/line_reader.h"
#include "io/tables/arrow_table.h"
#include "io/tables/delimited_table.h"
#include "io/tables/json_table.h"
#include "io/tables/mds_table.h"

namespace bert {
namespace {

std::string first_unpacked_bytes(const FilePart& file) {
  std::string bytes(4 << 10, '\0');
  bytes.resize(UnpackedStream(file).read_fully(bytes.data(), bytes.size()));
  return bytes;
}

// The first three characters that are not white space.
std::string opening_of_text(std::string_view bytes) {
  std::string text;
  TextDecoder(bytes).decode(bytes, /*is_last=*/true, text);
  while (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  std::erase_if(text, [](unsigned char byte) { return byte <= ' '; });
  return text.substr(0, 3);
}

std::optional<TableFormat> evident_format(std::string_view start, const Path& path) {
  using namespace std::string_view_literals;
  if (start.starts_with("PAR1\x15")) return TableFormat::parquet;
  if (start.starts_with("ARROW1\0\0"sv) || start.starts_with("\xFF\xFF\xFF\xFF")) return TableFormat::arrow;
  // MDS has no mark. A file that has lost its own is then refused as damaged, and not as strange text.
  if (is_named_as_parquet(path)) return TableFormat::parquet;
  if (is_named_as_arrow(path)) return TableFormat::arrow;
  if (is_named_as_mds(path)) return TableFormat::mds;
  if (opening_of_text(start) == "[{\"") return TableFormat::json_array;
  return std::nullopt;
}

}  // namespace

const char* name_of(TableFormat format) {
  constexpr std::array kNames = {"CSV or TSV", "JSON Lines", "a JSON array", "Parquet", "Arrow", "MDS"};
  return kNames.at(static_cast<size_t>(format));
}

std::optional<TableFormat> evident_table_format(const FilePart& file) {
  return evident_format(first_unpacked_bytes(file), file.path);
}

TableFormat table_format_of(const FilePart& file) {
  const std::string start = first_unpacked_bytes(file);
  const bool is_json = opening_of_text(start).starts_with('{');
  return evident_format(start, file.path).value_or(is_json ? TableFormat::json_lines : TableFormat::delimited);
}

std::unique_ptr<TableReader> TableReader::open(const FilePart& part, TableFormat format, const TableOptions& options) {
  switch (format) {
    case TableFormat::delimited:
      return open_delimited_table(part, options);
    case TableFormat::json_lines:
    case TableFormat::json_array:
      return open_json_table(part, format, options);
    case TableFormat::parquet:
    case TableFormat::arrow:
      return open_arrow_table(part, format);
    case TableFormat::mds:
      return open_mds_table(part);
  }
  fail("there is no such format of table");
}

std::vector<FilePart> TableReader::divide(const Path& path, TableFormat format, int64_t part_bytes) {
  if (format == TableFormat::json_lines) return LineReader::divide(path, part_bytes);
  if (format == TableFormat::parquet) return divide_parquet(path, part_bytes);
  return {{path}};
}

std::optional<size_t> TableReader::find_column(const std::string& name) const {
  auto found = std::ranges::find(columns_, name, &Column::name);
  if (found == columns_.end()) {
    found = std::ranges::find(columns_, to_lower(name), [](const Column& column) { return to_lower(column.name); });
  }
  if (found != columns_.end()) return found - columns_.begin();
  size_t number = 0;
  const bool is_number =
      std::from_chars(name.data(), name.data() + name.size(), number).ptr == name.data() + name.size();
  if (is_number && number >= 1 && number <= columns_.size()) return number - 1;
  return std::nullopt;
}

std::string TableReader::list_columns() const {
  constexpr size_t kLongestItem = 100;
  constexpr size_t kLongestList = 600;
  std::string list;
  for (const auto& [name, type, classes] : columns_) {
    if (list.size() > kLongestList) return list + " and more";
    list += (list.empty() ? "" : ", ") + shortened(name, kLongestItem);
    if (!type.empty()) list += fmt::format(" ({})", shortened(type, kLongestItem));
  }
  return list;
}

void TableReader::select(std::vector<size_t> columns) {
  selected_ = std::move(columns);
  memory_.resize(selected_.size());
}

bool TableReader::next(TableRow& row) {
  row.assign(selected_.size(), {});
  return read_row(row);
}

std::optional<std::string> spelling_of(const Cell& cell) {
  if (!cell.has_value()) return std::nullopt;
  if (cell.kind == Cell::Kind::integers) return fmt::format("[{}]", fmt::join(cell.integers, ","));
  return std::string(cell.text);
}

}  // namespace bert
