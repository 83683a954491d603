#include "io/tables/delimited_table.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/text.h"
#include "io/tables/csv_dialect.h"

namespace bert {
namespace {

class DelimitedTable final : public TableReader {
 public:
  DelimitedTable(const FilePart& file, const TableOptions& options)
      : TableReader(file, TableFormat::delimited),
        is_corpus_(options.is_corpus),
        dialect_(CsvDialect::of(file, options)),
        field_ends_(std::string{dialect_.separator, '\r', '\n'}),
        blanks_(std::string{dialect_.separator, ' ', '\t', '\r', '\n'}),
        text_(file, options.invalid_bytes()) {
    text_.at(dialect_.preamble_bytes);
    text_.drop(dialect_.preamble_bytes);
    bool has_row = false;
    while ((has_row = read_fields()) && std::ranges::all_of(fields_, [&](Field field) { return is_empty(field); })) {
    }
    if (!has_row) return;
    for (const Field field : fields_) {
      CellMemory memory;
      columns_.push_back(
          {options.has_header ? std::string(trim(cell_of(field, memory).text)) : std::to_string(columns_.size() + 1)});
    }
    if (!options.has_header) row_bytes_ = 0;  // so that the row is read again
  }

  std::string place() const override { return fmt::format("{} line {}", path().string(), text_.line()); }
  int64_t bytes_read() const override { return text_.stream().bytes_read(); }
  std::string storage() const override { return text_.stream().storage(); }
  int64_t take_invalid_bytes() override { return text_.stream().take_invalid_bytes(); }

 private:
  // Its place in the window, without its quotes.
  struct Field {
    size_t begin;
    size_t end;
    bool is_quoted;
  };

  std::string_view written(Field field) const { return text_.view().substr(field.begin, field.end - field.begin); }
  bool is_empty(Field field) const { return trim(written(field)).empty(); }

  bool read_row(TableRow& row) override {
    do {
      if (!read_fields()) return false;
    } while (fields_.size() == 1 && is_empty(fields_[0]) && columns_.size() > 1);
    while (fields_.size() > columns_.size() && is_empty(fields_.back())) fields_.pop_back();
    if (fields_.size() > columns_.size()) {
      reject("{} has {} fields, and the first row has {}. Put a field that holds the separator in double quotes",
             place(), fields_.size(), columns_.size());
    }
    if (is_corpus_) require_intact_row();
    for (size_t i = 0; i < row.size(); ++i) {
      if (selected_[i] < fields_.size()) row[i] = cell_of(fields_[selected_[i]], memory_[i]);
    }
    return true;
  }

  // The two signs of damage that a file with no checksum and no closing mark can show.
  void require_intact_row() const {
    static const std::string hole(64, '\0');
    const std::string_view line = text_.view().substr(0, row_bytes_);
    if (line.find(hole) != std::string_view::npos) reject("{} is damaged: it has zero bytes. Copy it again", place());
    if (fields_.size() < columns_.size() && !line.ends_with('\n') && !line.ends_with('\r')) {
      reject("{} has only {} of the {} fields, and ends the file, which seems to be cut short. Copy it again", place(),
             fields_.size(), columns_.size());
    }
  }

  // Returns false if only separators and white space are left.
  bool read_fields() {
    text_.drop(std::exchange(row_bytes_, 0));
    if (blank_bytes_ == 0) blank_bytes_ = text_.skip(blanks_, 0);
    if (text_.at(blank_bytes_) == TextWindow::kEnd && !text_.has_overflowed()) return false;
    fields_.clear();
    size_t end = read_field(0);
    while (text_.at(end) == dialect_.separator) end = read_field(end + 1);
    if (text_.at(end) == TextWindow::kEnd) require_short_row();
    row_bytes_ = after_line_end(text_, end);
    blank_bytes_ -= std::min(blank_bytes_, row_bytes_);
    return true;
  }

  // Returns the index of the separator or line end after it.
  size_t read_field(size_t begin) {
    static const ByteSet spaces(" ");
    const size_t open = text_.skip(spaces, begin);  // people who type a CSV put a space after each comma
    if (!dialect_.honours_quotes || text_.at(open) != '"') {
      return fields_.emplace_back(Field{begin, text_.find_any(field_ends_, begin), false}).end;
    }
    const std::optional<size_t> end = end_of_quoted(text_, open);
    const size_t after = end ? text_.skip(spaces, *end) : 0;
    if (!end || (text_.at(after) != TextWindow::kEnd && !field_ends_.contains(text_.at(after)))) {
      reject("{}: a field opens with a double quote and does not end with one. Write a quote inside a field twice{}",
             place(),
             end                      ? ""
             : text_.has_overflowed() ? fmt::format(", and keep a row under {} MiB", kMaxLineBytes >> 20)
                                      : ". If the file was cut short, copy it again");
    }
    fields_.push_back({open + 1, *end - 1, true});
    return after;
  }

  void require_short_row() const {
    if (!text_.has_overflowed()) return;
    reject("{} is over {} MiB, the limit for a row. Save the table as Parquet", place(), kMaxLineBytes >> 20);
  }

  Cell cell_of(Field field, CellMemory& memory) const {
    std::string_view rest = written(field);
    if (!field.is_quoted) return {Cell::Kind::text, rest};
    std::string& text = memory.text;
    text.clear();
    for (size_t quote = 0; (quote = rest.find('"')) != std::string_view::npos; rest.remove_prefix(quote + 2)) {
      text += rest.substr(0, quote + 1);
    }
    text += rest;
    if (!is_corpus_ && text.find('\r') != std::string::npos) {
      text = with_line_feeds(text);
      std::ranges::replace(text, '\r', '\n');
    }
    return {Cell::Kind::text, text};
  }

  bool is_corpus_;
  CsvDialect dialect_;
  ByteSet field_ends_;
  ByteSet blanks_;
  TextWindow text_;  // it starts at the latest row
  std::vector<Field> fields_;
  size_t row_bytes_ = 0;
  size_t blank_bytes_ = 0;  // known to follow that row, so that a long run of empty rows is searched once
};

}  // namespace

std::unique_ptr<TableReader> open_delimited_table(const FilePart& file, const TableOptions& options) {
  return std::make_unique<DelimitedTable>(file, options);
}

}  // namespace bert
