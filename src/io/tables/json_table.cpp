#include "io/tables/json_table.h"

#include <simdjson.h>

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/json.h"
#include "io/json_lines.h"
#include "io/tables/json_records.h"

namespace bert {
namespace {

class JsonTable final : public TableReader {
 public:
  JsonTable(const FilePart& part, TableFormat format, const TableOptions& options)
      : TableReader(part, format),
        is_corpus_(options.is_corpus),
        records_(JsonRecords::open(part, format, options.invalid_bytes())),
        first_(records_->next()) {
    if (parser_.allocate(0, kMaxJsonDepth) != simdjson::SUCCESS) fail("simdjson has no memory");
    if (!first_) return;
    const Json object = parse_leniently(*first_);
    for (const auto& item : object.items()) columns_.push_back({item.key()});
    half_pairs_ = 0;  // they are counted when it is read as a row
  }

  std::string place() const override { return records_->place(); }
  int64_t bytes_read() const override { return records_->stream().bytes_read(); }
  std::string storage() const override { return records_->stream().storage(); }
  int64_t take_invalid_bytes() override {
    return records_->stream().take_invalid_bytes() + std::exchange(half_pairs_, 0);
  }

 private:
  bool read_row(TableRow& row) override {
    const std::optional<std::string_view> record = first_ ? std::exchange(first_, std::nullopt) : records_->next();
    if (!record) return false;
    if (!read_plain(*record, row)) read_leniently(*record, row);
    return true;
  }

  // Nearly every row is strict JSON with strings or whole numbers in their places, and simdjson reads those several
  // times as fast.
  bool read_plain(std::string_view record, TableRow& row) {
    simdjson::dom::object object;
    if (parser_.parse(record.data(), record.size()).get(object) != simdjson::SUCCESS) return false;
    for (const auto [key, value] : object) {  // of two equal keys, the later holds
      for (size_t i = 0; i < row.size(); ++i) {
        if (key == columns_[selected_[i]].name && !read_plain(value, row[i], memory_[i])) return false;
      }
    }
    return true;
  }

  static bool read_plain(simdjson::dom::element value, Cell& cell, CellMemory& memory) {
    if (value.is_string()) {
      cell = {Cell::Kind::text, value.get_string().value_unsafe()};
      return true;
    }
    if (value.is_null()) {
      cell = {Cell::Kind::null};
      return true;
    }
    if (value.is_int64()) {
      cell = memory.keep(Cell::Kind::scalar, std::to_string(value.get_int64().value_unsafe()));
      return true;
    }
    simdjson::dom::array list;
    if (value.get(list) != simdjson::SUCCESS) return false;
    memory.integers.clear();
    for (const simdjson::dom::element item : list) {
      if (item.get(memory.integers.emplace_back()) != simdjson::SUCCESS) return false;
    }
    cell = memory.kept_integers();
    return true;
  }

  // The object's own numbers become strings.
  Json parse_leniently(std::string_view record) {
    std::string mended = with_numbers_quoted(with_null_for_nan(record));
    if (is_corpus_) half_pairs_ += remove_half_pairs(mended);
    Json object = try_parse_json(mended);
    if (object.is_object()) return object;
    reject("{}{}: {}", place(), is_corpus_ ? "" : " is not a JSON object", json_line_fault(record));
  }

  void read_leniently(std::string_view record, TableRow& row) {
    using enum Cell::Kind;
    const Json spelt = parse_leniently(record);
    const nlohmann::json typed = parse_json_line(record);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string& key = columns_[selected_[i]].name;
      const auto value = spelt.find(key);
      if (value == spelt.end()) continue;
      if (value->is_string()) {
        const bool is_number = typed.contains(key) && typed[key].is_number();
        row[i] = memory_[i].keep(is_number ? scalar : text, value->get<std::string>());
      } else {
        row[i] = value->is_null() ? Cell{null} : memory_[i].keep(value->is_boolean() ? scalar : nested, value->dump());
      }
    }
  }

  bool is_corpus_;
  std::unique_ptr<JsonRecords> records_;
  std::optional<std::string_view> first_;  // the record that gave the columns, until it is read as a row
  simdjson::dom::parser parser_;
  int64_t half_pairs_ = 0;
};

}  // namespace

std::unique_ptr<TableReader> open_json_table(const FilePart& part, TableFormat format, const TableOptions& options) {
  return std::make_unique<JsonTable>(part, format, options);
}

}  // namespace bert
