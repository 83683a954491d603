#include "corpus/text/input_report.h"

#include <algorithm>

#include "core/log.h"
#include "core/text.h"

namespace bert {

void InputReport::note_invalid(const Path& file, int64_t bytes) {
  if (bytes > 0) invalid_bytes_by_file[file.string()] += bytes;
}

void InputReport::note_rows(const Path& file, int64_t filled, int64_t null, int64_t empty) {
  rows += filled + null + empty;
  null_rows += null;
  empty_rows += empty;
  if (null + empty > 0 && (first_with_null.empty() || file.string() < first_with_null)) first_with_null = file.string();
}

void InputReport::note_warning(const Path& file, const std::string& warning) {
  std::string& first = file_by_warning[warning];
  if (first.empty() || file.string() < first) first = file.string();
}

void InputReport::add(const InputReport& other) {
  for (const auto& [warning, file] : other.file_by_warning) note_warning(file, warning);
  note_rows(other.first_with_null, other.rows - other.null_rows - other.empty_rows, other.null_rows, other.empty_rows);
  has_table |= other.has_table;
  has_csv |= other.has_csv;
  for (const auto& [form, count] : other.files_by_form) files_by_form[form] += count;
  for (const auto& [file, count] : other.invalid_bytes_by_file) invalid_bytes_by_file[file] += count;
}

void InputReport::log(const TextInput& input) const {
  for (const auto& [form, count] : files_by_form) log::info("read {} as {}", counted(count, "file"), form);
  for (const auto& [warning, file] : file_by_warning) log::warn("{} {}", file, warning);
  if (null_rows + empty_rows > 0) {
    // So many suggest that the text is in another column.
    log::write(2 * (null_rows + empty_rows) > rows + 1 ? log::Level::warning : log::Level::info,
               fmt::format("left out {} and {} of the {} rows, first in {}", counted(null_rows, "null row"),
                           counted(empty_rows, "empty row"), rows, first_with_null));
  }
  if (input.text_field && !has_table) {
    log::warn("--text-field {} had no effect, since no input is a table or JSON: every file was read whole, as text",
              *input.text_field);
  }
  if (!input.has_header && !has_csv) log::warn("--no-header had no effect, since no input was read as CSV or TSV");
  if (invalid_bytes_by_file.empty()) return;
  int64_t total = 0;
  for (const auto& [file, count] : invalid_bytes_by_file) total += count;
  const auto worst = std::ranges::max_element(invalid_bytes_by_file, {}, [](const auto& item) { return item.second; });
  log::warn(
      "{} bytes of invalid UTF-8 were left out, {} of them in {}. If that file is in another encoding, such as "
      "Windows-1252 or Latin-1, convert it with iconv",
      total, worst->second, worst->first);
}

}  // namespace bert
