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
    text += field[i];
    if (field[i] != '"') continue;
    ++i;
    if (field[i] != '"' || i + 1 == field.size()) return std::nullopt;
  }
  return text;
}

bool is_position(const std::string& field) {
  return !field.empty() && whole_number_in(field.substr(0, 1)) && field.find_first_not_of("0123456789.-") == field.npos;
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

  // A word may be # or start with one too, but it then has the columns of the others, or a gap where one is missing.
  bool is_comment(size_t index, const Names& row) const {
    const std::string_view line = lines_[index];
    if (!line.starts_with('#')) return false;
    if (row.front() == "#" && row.size() > 2 && (row[1] == "id" || row[2] == "=")) return true;
    if (row.size() == 1) return line == "#" ? width_ > 1 : line.find('=') != line.npos;
    return row.size() != width_ || (has_tabs_ && line.find('\t') == line.npos && line.starts_with("# "));
  }

  // CoNLL-U numbers a contraction 3-4 before its parts, and a word that is only implied 3.1.
  bool is_no_word(const Names& row) const {
    constexpr size_t kConllUColumns = 10;
    return width_ == kConllUColumns && is_position(row.front()) && !whole_number_in(row.front());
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

// What the columns hold, which shows whether the words are in the first and the tags in the last.
class ColumnSurvey {
 public:
  explicit ColumnSurvey(size_t width) : tags_(width), has_types_(width) {}

  void add(const Names& row) {
    ++lines_;
    ids_ += is_position(row.front()) || row.front() == above_ ? 1 : 0;
    above_ = row.front();
    for (size_t column = 0; column < row.size(); ++column) {
      const std::optional<Tag> tag = Tag::with_prefix(row[column]);
      tags_[column] += tag ? 1 : 0;
      if (tag && !tag->type.empty()) has_types_[column] = true;
    }
  }

  void require_words_first(const Path& path) const {
    constexpr int64_t kFewestLines = 10;
    if (!holds_tags(0) && (lines_ < kFewestLines || 10 * ids_ < 9 * lines_)) return;
    reject(
        "{} has {} in its first column, and no words. Set text_columns and label_column to the numbers of the words' "
        "and the tags' columns",
        path.string(), holds_tags(0) ? "tags" : "numbers or ids");
  }

  void require_tags_last(const Path& path) const {
    for (size_t column = 0; column < tags_.size() && 2 * tags_.back() <= lines_; ++column) {
      if (!holds_tags(column)) continue;
      reject(
          "{} has tags such as B-TYPE in column {}, and not in its last. Set label_column to the number of the one to "
          "learn",
          path.string(), column + 1);
    }
  }

 private:
  bool holds_tags(size_t column) const { return tags_[column] == lines_ && has_types_[column]; }

  int64_t lines_ = 0;
  int64_t ids_ = 0;  // first cells that number a word, or repeat the name of a document
  std::string above_;
  std::vector<int64_t> tags_;
  std::vector<bool> has_types_;
};

// Among tags without prefixes, the name of their column would pass for one.
void refuse_header(const std::vector<TaggedSentence>& sentences) {
  const TaggedSentence& first = sentences.front();
  if (!is_any_of(to_lower(first.words.front()), {"word", "words", "token", "tokens", "form", "text"})) return;
  int64_t uses = 0;
  for (const TaggedSentence& sentence : sentences) uses += std::ranges::count(sentence.tags, first.tags.front());
  if (uses == 1) reject("{} looks like a header, which a CoNLL file has not. Remove it", first.place_of(0));
}

}  // namespace

std::vector<TaggedSentence> read_conll(const FilePart& file, const ColumnChoice& columns) {
  const Path& path = file.path;
  const std::string text = read_unpacked_text(file, kMaxTaggedBytes);
  const ConllLines lines(text);
  const size_t width = lines.width();
  if (width == 0) reject("{} has no words. Give a file with a word and its tag on each line", path.string());
  if (width == 1 && columns.has_labels()) {
    reject(
        "{} has one column. A word and its tag need a tab or a space between them, and not a comma, with an empty line "
        "after each sentence. To predict for words alone, set label_column=none and epochs=0",
        path.string());
  }
  const size_t word = conll_column(path, columns.texts.empty() ? "1" : columns.texts[0], "text_columns", width);
  const size_t tag =
      columns.has_labels() && columns.label ? conll_column(path, *columns.label, "label_column", width) : width - 1;
  if (columns.has_labels() && word == tag) {
    reject("column {} of {} would give both the words and the tags. Set text_columns and label_column", word + 1,
           path.string());
  }

  ColumnSurvey survey(width);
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
    if (lines.is_no_word(row)) continue;
    survey.add(row);
    if (!is_in_sentence) sentences.push_back({.place = path.string()});
    is_in_sentence = true;
    sentences.back().lines.push_back(narrow<int32_t>(index + 1));
    if (columns.has_labels()) sentences.back().tags.push_back(row[tag]);
    sentences.back().words.push_back(std::move(row[word]));
  }
  if (sentences.empty() || width == 1) return sentences;
  if (columns.texts.empty()) survey.require_words_first(path);
  if (!columns.label) survey.require_tags_last(path);
  if (columns.has_labels()) refuse_header(sentences);
  return sentences;
}

}  // namespace bert
