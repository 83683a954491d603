#include "corpus/text/table_documents.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "corpus/text/sentences.h"
#include "io/file_kinds.h"
#include "io/tables/packed_integers.h"

namespace bert {
namespace {

// The encoder takes under 1 GiB at once, and a document's ids take several times its bytes.
constexpr size_t kMaxDocumentBytes = 256 << 20;

bool is_json(TableFormat format) { return format == TableFormat::json_lines || format == TableFormat::json_array; }

const char* json_type_of(const Cell& cell) {
  if (cell.kind == Cell::Kind::text) return "string";
  if (cell.kind == Cell::Kind::scalar) return is_any_of(cell.text, {"true", "false"}) ? "boolean" : "number";
  return cell.text.starts_with('{') ? "object" : "array";
}

}  // namespace

TableDocuments::TableDocuments(const TextInput& input, const FilePart& part, TableFormat format, size_t chunk_bytes)
    : holds_ids_(input.ids_field.has_value()),
      field_(input.ids_field.value_or(input.text_field.value_or(kUsualTextField))),
      vocabulary_size_(input.vocabulary_size),
      chunk_bytes_(chunk_bytes),
      ends_file_(part.end == FilePart().end),
      table_(TableReader::open(part, format, {.is_corpus = true, .has_header = input.has_header})) {
  const std::optional<size_t> column = table_->find_column(field_);
  if (!column) {
    // A file with no row has no columns, but a row must not pass unread for having none.
    if (!table_->columns().empty() || (is_json(format) && table_->next(row_))) refuse_missing_column();
    return;
  }
  column_ = *column;
  table_->select({column_});
  const std::string& name = table_->columns()[column_].name;
  if (format == TableFormat::delimited && input.has_header && to_lower(name) != to_lower(field_)) {
    warning_ = "has its first row read as a header. If that row is a document, pass --no-header";
  }
}

bool TableDocuments::next(CorpusChunk& chunk) {
  if (is_done_) return false;
  chunk.text.clear();
  chunk.ids.clear();
  chunk.row_ends.clear();
  chunk.null_rows = chunk.empty_rows = 0;
  // Rows that give nothing count too, so that a long run of them still shows progress.
  for (size_t rows = 0; chunk.text.size() + sizeof(int32_t) * chunk.ids.size() + rows < chunk_bytes_; ++rows) {
    is_done_ = table_->columns().empty() || !table_->next(row_);
    if (is_done_) break;
    const Cell& cell = row_[0];
    if (cell.kind == Cell::Kind::absent && is_json(table_->format())) refuse_missing_column();
    if (cell.has_value()) {
      holds_ids_ ? add_ids(cell, chunk) : add_text(cell, chunk);
    } else {
      ++chunk.null_rows;
    }
  }
  chunk.invalid_bytes = table_->take_invalid_bytes();
  chunk.ends_file = is_done_ && ends_file_;
  return true;
}

void TableDocuments::add_text(const Cell& cell, CorpusChunk& chunk) const {
  if (cell.kind != Cell::Kind::text) refuse_value(cell);
  if (is_blank(cell.text)) {
    ++chunk.empty_rows;
    return;
  }
  if (cell.text.size() > kMaxDocumentBytes) {
    reject("{} is over {} MiB, the limit for a document. Cut it into rows", table_->place(), kMaxDocumentBytes >> 20);
  }
  if (has_endless_word(cell.text)) refuse_endless_word(table_->place());
  chunk.text += cell.text;
  chunk.row_ends.push_back(chunk.text.size());
}

void TableDocuments::add_ids(const Cell& cell, CorpusChunk& chunk) {
  const std::optional<std::span<const int64_t>> ids = integers_of(cell, integers_);
  if (!ids) refuse_value(cell);
  if (ids->empty()) {
    ++chunk.empty_rows;
    return;
  }
  const auto stray = std::ranges::find_if(*ids, [&](int64_t id) { return id < 0 || id >= vocabulary_size_; });
  if (stray != ids->end()) {
    reject("{}: '{}' holds the id {}, outside the vocabulary of {}. Give the --tokenizer that made the ids{}",
           table_->place(), field_, *stray, vocabulary_size_,
           cell.kind == Cell::Kind::bytes ? ". Bytes are read as int64 values, so store any others as an array" : "");
  }
  chunk.ids.insert(chunk.ids.end(), ids->begin(), ids->end());
  chunk.row_ends.push_back(chunk.ids.size());
}

std::string TableDocuments::other_remedies() const {
  if (!holds_ids_ && table_->find_column("input_ids")) return ". For rows that are already ids, encode has --ids-field";
  if (table_->format() != TableFormat::delimited) return "";
  return fmt::format(
      ". Remove any title above the header, or if there is no header, pass --no-header and {} NUMBER{}", option(),
      holds_ids_ || is_named_as_table(table_->path()) ? "" : ". If it is prose after all, pass --layout");
}

void TableDocuments::refuse_missing_column() const {
  if (!is_json(table_->format())) {
    reject("{} is a table with no column '{}'. Name the right one with {}; it has: {}{}", table_->path().string(),
           field_, option(), table_->list_columns(), other_remedies());
  }
  if (table_->find_column(field_)) {
    reject("{}: it has no field '{}', as the rows before it have. Remove the row, or give it null", table_->place(),
           field_);
  }
  reject("{}: it has no field '{}'. Name the right one with {}; it has: {}{}", table_->place(), field_, option(),
         table_->list_columns(), other_remedies());
}

void TableDocuments::refuse_value(const Cell& cell) const {
  const std::string& type = table_->columns()[column_].type;
  const std::string held = is_json(table_->format()) ? fmt::format("a JSON {}", json_type_of(cell))
                           : type.empty()            ? fmt::format("'{}'", shortened(cell.text, 40))
                                                     : type;
  reject("{}: its field '{}' holds {}. Name one that holds {} with {}; it has: {}{}", table_->place(), field_, held,
         holds_ids_ ? "a list of whole numbers" : "a string", option(), table_->list_columns(), other_remedies());
}

}  // namespace bert
