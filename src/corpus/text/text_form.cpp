#include "corpus/text/text_form.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "io/file_kinds.h"
#include "io/json_lines.h"

namespace bert {
namespace {

// A folder of source code has JSON files of its own, and a minified one starts as JSON Lines do.
bool holds_texts_in_json(const TextInput& input, const Path& path, std::string_view start) {
  if (!starts_as_json_lines(start)) return false;
  if (input.layout != TextLayout::verbatim || content_extension(path) != ".json") return true;
  const nlohmann::json first = parse_json_line(trim(start).substr(0, trim(start).find('\n')));
  const auto text = first.find(input.text_field.value_or(kUsualTextField));
  return text != first.end() && (text->is_string() || text->is_null());
}

// In source code, blank lines part no documents, and tabs make no table.
bool is_one_document(const TextInput& input, const Path& path) {
  if (input.layout) return input.layout == TextLayout::verbatim;
  return input.is_white_space_read && input.files.size() > 1 && !is_named_as_collection(path);
}

// --layout has a CSV or a JSON array read as text, and source code may start as an array does. A document for each file
// gives way only to a column that the user names.
bool may_be_text_table(const TextInput& input, const Path& path) {
  return is_one_document(input, path) ? input.text_field.has_value() : !input.layout;
}

TextForm table_form(const TextInput& input, TableFormat format) {
  const TextLayout layout = input.layout.value_or(TextLayout::jsonl);
  return {.layout = layout == TextLayout::verbatim ? TextLayout::jsonl : layout, .table = format};
}

TextForm judge_layout(const TextInput& input, const Path& path) {
  if (input.ids_field) return table_form(input, table_format_of({path}));
  const std::optional<TableFormat> evident = evident_table_format({path});
  if (evident && (is_binary(*evident) || may_be_text_table(input, path))) return table_form(input, *evident);
  const TextChunk first = require_unicode_text(path);
  const std::string& start = first.text;
  const bool may_be_json = input.layout.value_or(TextLayout::verbatim) == TextLayout::verbatim;
  if (input.layout == TextLayout::jsonl || (may_be_json && holds_texts_in_json(input, path, start))) {
    return {.layout = TextLayout::jsonl, .wrapping = detect_wrapping_in_json(start), .table = TableFormat::json_lines};
  }
  if (is_named_as_table(path) && may_be_text_table(input, path) && !is_markup(start)) {
    return table_form(input, TableFormat::delimited);
  }
  TextForm form{input.layout, detect_wrapping(start)};
  if (is_one_document(input, path))
    return {form.wrapping ? std::nullopt : std::optional(TextLayout::verbatim), form.wrapping};
  if (form.wrapping != Wrapping::doc_tags) form.doubt = recognise_not_prose(start);
  if (!form.doubt && is_named_as_table(path)) form.doubt = kTable;
  if (input.layout) return form;
  if (form.doubt && form.doubt->what == kTable.what) return table_form(input, TableFormat::delimited);
  if (form.doubt) {
    reject("{} is {}, not prose. {}. {}", path.string(), form.doubt->what, form.doubt->remedy,
           input.is_white_space_read ? "If the model is to learn it as it is written, pass --layout verbatim"
                                     : "If it is prose after all, pass --layout");
  }
  if (!form.wrapping) form.layout = detect_layout(path, input.files.size() > 1, first);
  if (form.layout == TextLayout::jsonl) form.table = TableFormat::json_lines;
  return form;
}

}  // namespace

bool TextForm::is_divisible() const {
  if (wrapping) return false;  // its lines must be read in order from the top
  return !is_verbatim || verbatim_rules().edges == DocumentEdges::line_ends;
}

VerbatimRules TextForm::verbatim_rules() const {
  using enum TextLayout;
  VerbatimRules rules{DocumentEdges::blank_lines, layout != sentences, layout == paragraphs};
  if (wrapping == Wrapping::end_of_text) rules.edges = DocumentEdges::end_marks;
  if (layout == lines || layout == jsonl) rules.edges = DocumentEdges::line_ends;
  if (layout == verbatim) rules.edges = DocumentEdges::files;
  return rules;
}

std::string TextForm::describe() const {
  const std::string marks = wrapping ? kWrappingNames.at(static_cast<size_t>(*wrapping)) : "";
  const char* manner = is_verbatim && layout != TextLayout::verbatim ? ", each document verbatim" : "";
  if (!layout) return marks + ", without their marks" + manner;
  const auto index = static_cast<size_t>(*layout);
  if (table && table != TableFormat::json_lines) {
    return fmt::format("{}, a document a row{}{}", name_of(*table),
                       layout == TextLayout::jsonl ? "" : fmt::format(" with --layout {}", kLayoutNames.at(index)),
                       manner);
  }
  return fmt::format("{}{}--layout {} ({}){}", marks, wrapping ? " in " : "", kLayoutNames.at(index),
                     kLayoutMeanings.at(index), manner);
}

TextForm judge_text(const TextInput& input, const Path& path) {
  TextForm form = judge_layout(input, path);
  form.is_verbatim = input.is_verbatim() && !input.ids_field;
  return form;
}

TextChunk require_unicode_text(const Path& path) {
  TextChunk start;
  LineReader({path}, 64 << 10).next(start);
  const int64_t invalid = start.invalid_bytes;
  if (invalid == 0 && start.text.find('\0') == std::string::npos) return start;
  const int64_t size = std::ssize(start.text) + invalid;
  const int64_t zeros = std::ranges::count(start.text, '\0');
  const int64_t non_ascii = std::ranges::count_if(start.text, [](unsigned char byte) { return byte >= 0xC0; });
  // Scraped text has a stray byte here and there. In a wrong encoding, most of what is not ASCII is invalid.
  const bool is_mostly_invalid = invalid >= 16 && invalid > non_ascii && 1000 * invalid >= size;
  if (!is_mostly_invalid && (zeros < 8 || 25 * zeros <= size)) return start;
  reject(
      "{} is not a text file in UTF-8, UTF-16 or UTF-32: {} of its first {} bytes are invalid or zero. Leave it "
      "out, or convert it with iconv -f ENCODING -t UTF-8, naming its encoding, such as GBK or WINDOWS-1252",
      path.string(), invalid + zeros, size);
}

}  // namespace bert
