#include "tasks/tagging/conll_file.h"

#include <algorithm>
#include <map>

#include "core/progress.h"
#include "core/text.h"
#include "io/text_stream.h"
#include "tasks/tagging/tag_scheme.h"

namespace bert {
namespace {

// A spreadsheet puts quotes around a cell that holds one, and doubles those inside.
std::optional<std::string> without_quotes(std::string_view field) {
  if (field.size() < 3 || field.front() != '"' || field.back() != '"') return std::nullopt;
  std::string text;
  for (size_t i = 1; i + 1 < field.size(); ++i) {
    if (field[i] == '"' && (field[++i] != '"' || i + 1 == field.size())) return std::nullopt;
    text += field[i];
  }
  return text;
}

// The lines of one file, each cut into its columns.
class ConllLines {
 public:
  explicit ConllLines(std::string_view text) : lines_(split_lines(text)) {
    int64_t lead_of_tabs = 0;
    for (const std::string_view line : lines_) {
      if (!trim(line).empty()) lead_of_tabs += trim(line).find('\t') != line.npos ? 1 : -1;
    }
    has_tabs_ = lead_of_tabs > 0;

    std::map<size_t, int64_t> lines_by_width;
    bool has_bare_quote = false;
    for (size_t index = 0; index < size(); ++index) {
      const Names row = fields(index);
      if (!row.empty() && !starts_document(row)) ++lines_by_width[row.size()];
      for (const std::string& field : row) has_bare_quote |= field.find('"') != field.npos && !without_quotes(field);
      progress::tick();
    }
    is_quoted_ = has_tabs_ && !has_bare_quote;
    for (const auto& [width, lines] : lines_by_width) {
      if (width_ == 0 || lines > lines_by_width.at(width_)) width_ = width;
    }
  }

  static bool starts_document(const Names& row) { return to_lower(row.front()) == "-docstart-"; }

  size_t size() const { return lines_.size(); }
  // That of most lines, or 0 if all are empty.
  size_t width() const { return width_; }

  // Between tabs a word may hold spaces, or be empty.
  Names fields(size_t index) const {
    std::string_view line = lines_[index];
    if (!has_tabs_ || line.find('\t') == line.npos) return split_items(line, " \t");
    Names row = split_items(line, "\t");
    if (!row.empty() && row.size() + 1 == width_ && trim(line.substr(0, line.find('\t'))).empty())
      row.emplace(row.begin());
    for (std::string& field : row) field = is_quoted_ ? without_quotes(field).value_or(field) : field;
    return row;
  }

  // A word may be # too, but it then has the columns of the others.
  bool is_comment(size_t index, const Names& row) const {
    const std::string_view line = lines_[index];
    if (!line.starts_with('#')) return false;
    const bool sets_a_value = row.front() == "#" && row.size() > 2 && row[2] == "=";
    return row.size() != width_ || sets_a_value ||
           (has_tabs_ && line.starts_with("# ") && line.find('\t') == line.npos);
  }

 private:
  std::vector<std::string_view> lines_;
  bool has_tabs_ = false;
  bool is_quoted_ = false;
  size_t width_ = 0;
};

size_t conll_column(const Path& path, const std::string& chosen, const char* key, size_t width) {
  const int64_t number = whole_number_in(chosen).value_or(0);
  if (number >= 1 && number <= static_cast<int64_t>(width)) return number - 1;
  reject("{} is '{}', and {} has {} with no names. Give a number from 1", key, chosen, path.string(),
         counted(static_cast<int64_t>(width), "column"));
}

// Some files number their words, and some have the tag first.
void require_words_in_first_column(const Path& path, const std::vector<TaggedSentence>& sentences) {
  bool are_numbers = true;
  bool are_tags = true;
  for (const TaggedSentence& sentence : sentences) {
    are_numbers &= sentence.words.front() == sentences.front().words.front() && whole_number_in(sentence.words.back());
    are_tags &=
        std::ranges::all_of(sentence.words, [](const std::string& word) { return Tag::with_prefix(word).has_value(); });
  }
  if (!are_numbers && !are_tags) return;
  reject(
      "{} has {} in its first column, and no words. Set text_columns and label_column to the numbers of the words' "
      "and the tags' columns",
      path.string(), are_tags ? "tags" : "numbers");
}

}  // namespace

std::vector<TaggedSentence> read_conll(const Path& path, const ColumnChoice& columns) {
  const std::string text = read_unpacked_text(whole_file(path, kMaxTaggedBytes), kMaxTaggedBytes);
  const ConllLines lines(text);
  const size_t width = lines.width();
  if (width == 0) reject("{} has no words. Give a file with a word and its tag on each line", path.string());
  if (width == 1 && columns.has_labels()) {
    reject(
        "{} has one column. Put a tab or a space between a word and its tag. To predict for words alone, set "
        "label_column=none and epochs=0",
        path.string());
  }
  const size_t word = conll_column(path, columns.texts.empty() ? "1" : columns.texts[0], "text_columns", width);
  const size_t tag =
      columns.has_labels() && columns.label ? conll_column(path, *columns.label, "label_column", width) : width - 1;

  std::vector<TaggedSentence> sentences;
  bool is_in_sentence = false;
  for (size_t index = 0; index < lines.size(); ++index, progress::tick()) {
    Names row = lines.fields(index);
    if (row.empty() || ConllLines::starts_document(row)) {
      is_in_sentence = false;
      continue;
    }
    if (!is_in_sentence && lines.is_comment(index, row)) continue;
    if (row.size() != width) {
      reject(
          "{} line {} has {}, and most lines have {}. Give each word a line with all the columns, and remove any title",
          path.string(), index + 1, counted(std::ssize(row), "column"), width);
    }
    if (!is_in_sentence) sentences.push_back({.place = path.string(), .first_line = static_cast<int64_t>(index) + 1});
    is_in_sentence = true;
    if (columns.has_labels()) sentences.back().tags.push_back(row[tag]);
    sentences.back().words.push_back(std::move(row[word]));
  }
  if (columns.texts.empty() && width > 1 && !sentences.empty()) require_words_in_first_column(path, sentences);
  return sentences;
}

}  // namespace bert
