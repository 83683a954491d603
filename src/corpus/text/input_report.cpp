#include "corpus/text/input_report.h"

#include <algorithm>

#include "core/log.h"
#include "core/text.h"

namespace bert {

void InputReport::note_invalid(const Path& file, int64_t bytes) {
  if (bytes > 0) invalid_bytes_by_file[file.string()] += bytes;
}

void InputReport::note_warning(const Path& file, const std::string& warning) {
  std::string& first = file_by_warning[warning];
  if (first.empty() || file.string() < first) first = file.string();
}

void InputReport::add(const InputReport& other) {
  for (const auto& [warning, file] : other.file_by_warning) note_warning(file, warning);
  has_json |= other.has_json;
  for (const auto& [form, count] : other.files_by_form) files_by_form[form] += count;
  for (const auto& [file, count] : other.invalid_bytes_by_file) invalid_bytes_by_file[file] += count;
}

void InputReport::log(const TextInput& input) const {
  for (const auto& [form, count] : files_by_form) log::info("read {} as {}", counted(count, "file"), form);
  for (const auto& [warning, file] : file_by_warning) log::warn("{} {}", file, warning);
  if (input.text_field && !has_json) {
    log::warn("--text-field {} had no effect, since no input is JSON Lines: every file was read whole, as text",
              *input.text_field);
  }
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
