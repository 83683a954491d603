#include "io/tables/json_records.h"

#include "core/errors.h"
#include "core/text.h"
#include "io/tables/text_window.h"

namespace bert {
namespace {

class LineRecords final : public JsonRecords {
 public:
  LineRecords(const FilePart& part, InvalidBytes invalid) : part_(part), text_(part, invalid) {}

  std::optional<std::string_view> next() override {
    for (text_.drop(size_); text_.at(0) != TextWindow::kEnd; text_.drop(size_)) {
      size_ = text_.find('\n', 0) + 1;
      if (size_ > kMaxLineBytes + 1) refuse_long_line(place());
      std::string_view line = trim(text_.view().substr(0, size_));
      // Files that were joined by `cat` or `copy` have these inside.
      if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
      if (line.ends_with(kWindowsEndMark)) line.remove_suffix(1);
      if (line.starts_with('{') || !is_invisible(line)) return line;
    }
    return std::nullopt;
  }

  std::string place() const override { return LineReader::place_of(part_, text_.line() - 1); }
  TextStream& stream() override { return text_.stream(); }

 private:
  FilePart part_;
  TextWindow text_;
  size_t size_ = 0;  // of the latest line
};

class ArrayRecords final : public JsonRecords {
 public:
  ArrayRecords(const FilePart& file, InvalidBytes invalid) : path_(file.path), text_(file, invalid) {}

  std::optional<std::string_view> next() override {
    if (has_ended_) return std::nullopt;
    const int mark = move_on(size_);
    if (mark == ']' && row_ >= 0) {
      has_ended_ = true;
      if (move_on(1) != TextWindow::kEnd) refuse("more follows the array's end");
      return std::nullopt;
    }
    if (mark != (++row_ == 0 ? '[' : ',')) refuse("a comma is missing");
    if (move_on(1) != '{') refuse("it is no object");
    size_ = end_of_object();
    return text_.view().substr(0, size_);
  }

  std::string place() const override {
    return fmt::format("{} row {}, on line {}", path_.string(), row_, text_.line());
  }
  TextStream& stream() override { return text_.stream(); }

 private:
  // Drops this much and the white space after it. Returns the next byte.
  int move_on(size_t count) {
    static const ByteSet spaces(" \t\r\n");
    text_.drop(text_.skip(spaces, count));
    const int byte = text_.at(0);
    if (byte == TextWindow::kEnd && !has_ended_) refuse_end();
    return byte;
  }

  size_t end_of_object() {
    static const ByteSet outside("{}\"");
    static const ByteSet inside("\\\"");
    bool is_in_string = false;
    size_t at = 0;
    for (int64_t depth = 0; at == 0 || depth > 0; ++at) {
      const int byte = text_.at(at = text_.find_any(is_in_string ? inside : outside, at));
      if (byte == TextWindow::kEnd) refuse_end();
      if (byte == '\\') ++at;
      if (byte == '"') is_in_string = !is_in_string;
      if (byte == '{') ++depth;
      if (byte == '}') --depth;
    }
    return at;
  }

  [[noreturn]] void refuse(const char* reason) const {
    reject("{}: {}. The file must be one JSON array of objects: correct it", place(), reason);
  }

  [[noreturn]] void refuse_end() const {
    if (!text_.has_overflowed()) reject("{}: the file ends before the array does. Copy it again", place());
    reject("{} is over {} MiB, the limit for a row. Save the table as Parquet", place(), kMaxLineBytes >> 20);
  }

  Path path_;
  TextWindow text_;
  size_t size_ = 0;  // of the latest object
  int64_t row_ = -1;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<JsonRecords> JsonRecords::open(const FilePart& part, TableFormat format, InvalidBytes invalid) {
  if (format == TableFormat::json_array) return std::make_unique<ArrayRecords>(part, invalid);
  return std::make_unique<LineRecords>(part, invalid);
}

}  // namespace bert
