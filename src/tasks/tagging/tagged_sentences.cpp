#include "tasks/tagging/tagged_sentences.h"

#include <algorithm>

#include "core/progress.h"
#include "core/text.h"
#include "tasks/label_spelling.h"
#include "tasks/tagging/conll_file.h"

namespace bert {
namespace {

const std::vector<Names> kUsualWords = {{"tokens"}, {"words"}};
const std::vector<Names> kUsualTags = {{"ner_tags"}, {"labels"}, {"tags"}, {"ner"}, {"label"}};

// How many of the words' and the tags' columns a line of a text file names.
int columns_named_in(std::string_view line, const ColumnChoice& choice) {
  const Names names = split_items(to_lower(line), ",;\t\"");
  const auto is_among = [&](const std::optional<std::string>& chosen, const std::vector<Names>& usual) {
    const auto is_named = [&](const Names& name) { return std::ranges::count(names, to_lower(name[0])) > 0; };
    return chosen && !whole_number_in(*chosen) ? is_named({*chosen}) : std::ranges::any_of(usual, is_named);
  };
  const bool has_words = is_among(choice.texts.empty() ? std::nullopt : std::optional(choice.texts[0]), kUsualWords);
  return (has_words ? 1 : 0) + (names.size() > 1 && is_among(choice.label, kUsualTags) ? 1 : 0);
}

// A text file is a table if its first line names a column. If a later one names both, the table's reader will tell of
// the title above it.
bool is_table_of_lists(const FilePart& file, const ColumnChoice& choice) {
  constexpr size_t kMostTitleLines = 6;
  if (evident_table_format(file)) return true;
  std::string start;
  for (TextStream stream(file, 64 << 10); stream.read_more(start) && trim(start).empty();) start.clear();
  std::vector<std::string_view> lines = split_lines(start);
  std::erase_if(lines, [](std::string_view line) { return split_items(line, ",; \t").empty(); });
  lines.resize(std::min(lines.size(), kMostTitleLines));
  if (lines.empty()) return false;
  const std::string_view first = trim(lines.front());
  if (first.starts_with('{')) return first.find('"') != first.npos || first == "{";
  if (choice.has_header) return *choice.has_header || first.find_first_of("[,") != first.npos;
  return columns_named_in(first, choice) > 0 ||
         std::ranges::any_of(lines, [&](std::string_view line) { return columns_named_in(line, choice) == 2; });
}

Names items_of(const Cell& cell, const std::string& place) {
  if (!cell.has_value()) return {};
  std::optional<Names> list = list_in(cell, place);
  return list ? std::move(*list) : split_items(cell.text, " \t\r\n");
}

std::vector<TaggedSentence> read_tagged_table(TableReader& table, const std::vector<size_t>& columns) {
  table.select(columns);
  std::vector<TaggedSentence> sentences;
  int64_t bytes = 0;
  for (TableRow row; table.next(row); progress::tick()) {
    // Without tags, an empty row keeps its place among the predictions.
    if (columns.size() == 2 && is_gap(table, row)) continue;
    TaggedSentence& sentence = sentences.emplace_back(TaggedSentence{.place = table.place()});
    sentence.words = items_of(row[0], sentence.place);
    for (const Cell& cell : row) bytes += std::ssize(cell.text) + std::ssize(cell.integers) + 1;
    if (bytes > kMaxTaggedBytes) refuse_size(table.path(), kMaxTaggedBytes);
    if (columns.size() == 1) continue;
    sentence.tags = items_of(row[1], sentence.place);
    if (sentence.tags.size() == sentence.words.size()) continue;
    reject("{} has {} and {}. Give each word one tag", sentence.place, counted(std::ssize(sentence.words), "word"),
           counted(std::ssize(sentence.tags), "tag"));
  }
  return sentences;
}

// Numbers cannot be matched with a model's tags by their order, which differs between data sets and models.
void name_tags(const ClassNamer& namer, std::vector<TaggedSentence>& sentences) {
  bool are_numbers = true;
  const TaggedSentence* tagged = nullptr;
  for (TaggedSentence& sentence : sentences) {
    for (size_t word = 0; word < sentence.tags.size(); ++word) {
      std::string& tag = sentence.tags[word];
      tag = std::string(trim(tag));
      if (tag.empty())
        reject("{}: the word '{}' has an empty tag. Fill it in", sentence.place_of(word), sentence.words[word]);
      are_numbers &= label_as_number(tag).has_value();
      if (tagged == nullptr) tagged = &sentence;
    }
    namer.name(sentence.tags, sentence.place_of(0));
  }
  if (tagged == nullptr || !are_numbers || namer.names()) return;
  reject(
      "{} has numbers for tags, and nothing says what they mean. List their names in order, as in "
      "label_names: [O, B-PER, I-PER]",
      tagged->place_of(0));
}

void require_sentences(const Path& path, const std::vector<TaggedSentence>& sentences, bool is_table) {
  size_t longest = 0;
  for (const TaggedSentence& sentence : sentences) longest = std::max(longest, sentence.words.size());
  if (longest == 0) reject("{} has no words. Add some, or check text_columns", path.string());
  if (sentences.size() == 1 || longest > 1) return;
  reject("{} has only sentences of one word. {}", path.string(),
         is_table
             ? "A row must hold a whole sentence's words. For a word in each row, save the words and tags without a "
               "header, with a tab between them and an empty line after each sentence"
             : "Remove the empty lines inside the sentences");
}

TaggedSentences read_tagged_file(const TaskFile& file, const ListOptions& options) {
  const ColumnChoice& choice = options.columns;
  TaggedSentences read;
  const FilePart whole = whole_file(file.path, kMaxTaggedBytes);
  const bool is_table = is_table_of_lists(whole, choice);
  if (is_table) {
    const std::unique_ptr<TableReader> table = open_task_table(whole, choice.has_header != false);
    std::vector<size_t> columns = find_columns(*table, choice.texts, kUsualWords, "text_columns");
    if (choice.has_labels()) {
      columns.push_back(find_label_column(*table, choice, kUsualTags));
      read.declared_tags = class_names_of(table->columns()[columns[1]], file);
    }
    read.sentences = read_tagged_table(*table, columns);
  } else {
    read.sentences = read_conll(whole, choice);
  }
  require_sentences(file.path, read.sentences, is_table);
  const ClassNamer namer(options.label_names, read.declared_tags);
  name_tags(namer, read.sentences);
  read.declared_tags = namer.names();
  return read;
}

}  // namespace

std::string TaggedSentence::place_of(size_t word) const {
  return lines.empty() ? place : fmt::format("{} line {}", place, lines[word]);
}

TaggedSentences TaggedSentences::read(const DataSource& source, const ListOptions& options) {
  TaggedSentences all;
  for (const TaskFile& file : task_files(source, options.splits)) {
    TaggedSentences more = read_tagged_file(file, options);
    if (all.sentences.empty()) all.declared_tags = more.declared_tags;
    std::ranges::move(more.sentences, std::back_inserter(all.sentences));
  }
  return all;
}

}  // namespace bert
