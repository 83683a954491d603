#include "tasks/squad_file.h"

#include <algorithm>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/json.h"
#include "core/progress.h"
#include "core/text.h"
#include "io/json_lines.h"
#include "io/tables/table_reader.h"

namespace bert {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{1} << 30;

// A value that knows its place in the file, such as "dev.json: data[3].paragraphs[0]".
struct Node {
  [[noreturn]] void refuse(const char* key, const char* kind) const {
    reject(
        "{} needs '{}' to be {}. Give a file in SQuAD's format: data, paragraphs, context, qas, answers; or a question "
        "on each line, with id, context, question and answers",
        place, key, kind);
  }

  bool has(const char* key) const { return json.contains(key) && !json[key].is_null(); }

  Node child(const char* key) const {
    return {json[key], fmt::format("{}{}{}", place, is_inner ? "." : ": ", key), true};
  }

  std::vector<Node> list(const char* key) const {
    if (!has(key) || !json[key].is_array()) refuse(key, "a list");
    const std::string list_place = child(key).place;
    std::vector<Node> items;
    for (const nlohmann::json& item : json[key]) {
      items.push_back({item, fmt::format("{}[{}]", list_place, items.size()), true});
    }
    return items;
  }

  // Annotation tools write ids as numbers.
  std::string as_text(const nlohmann::json& value, const char* key) const {
    if (!value.is_string() && !value.is_number()) refuse(key, "text");
    return value.is_string() ? value.get<std::string>() : value.dump();
  }

  std::string text(const char* key) const {
    if (!has(key)) refuse(key, "text");
    return as_text(json[key], key);
  }

  Answer answer(const nlohmann::json& words, const nlohmann::json& start) const {
    std::string text = as_text(words, "text");
    if (!start.is_number()) refuse("answer_start", "a number");
    return {std::move(text), start.get<int64_t>()};
  }

  Answer answer() const {
    if (!has("text")) refuse("text", "text");
    return answer(json["text"], json.value("answer_start", nlohmann::json()));
  }

  const nlohmann::json& json;
  std::string place;
  bool is_inner = false;
};

// A list of objects, or as on the Hub an object of two lists.
std::vector<Answer> read_answers(const Node& question) {
  std::vector<Answer> answers;
  const Node all = question.child("answers");
  if (!all.json.is_object()) {
    for (const Node& answer : question.list("answers")) answers.push_back(answer.answer());
    return answers;
  }
  const std::vector<Node> texts = all.list("text");
  const std::vector<Node> starts = all.list("answer_start");
  if (starts.size() != texts.size()) all.refuse("answer_start", "as long as 'text'");
  for (size_t i = 0; i < texts.size(); ++i) answers.push_back(all.answer(texts[i].json, starts[i].json));
  return answers;
}

class SquadReader {
 public:
  void read_file(const Path& path) {
    const FilePart file = whole_file(path, kMaxFileBytes);
    const size_t before = data_.questions.size();
    if (const std::optional<TableFormat> format = evident_table_format(file); format && is_binary(*format)) {
      read_table(*TableReader::open(file, *format));
    } else {
      read_json(with_null_for_nan(with_line_feeds(read_unpacked_text(file, kMaxFileBytes))), path);
    }
    if (data_.questions.size() == before) reject("{} has no questions. Add some under qas", path.string());
  }

  SquadData finish() && {
    // Test sets withhold their answers by leaving them empty, so only is_impossible can make all unanswerable.
    const auto is_answered = [](const Question& question) {
      return std::ranges::any_of(question.answers, [](const Answer& answer) { return !trim(answer.text).empty(); });
    };
    const bool are_withheld = !has_impossible_ && std::ranges::none_of(data_.questions, is_answered);
    for (Question& question : data_.questions) {
      if (are_withheld) question = {question.id, question.text, question.context, {}, /*is_labelled=*/false};
      data_.is_version_2 |= question.is_labelled && question.answers.empty();
    }
    return std::move(data_);
  }

 private:
  // Whether the first line is a whole question, paragraph or article.
  static bool starts_with_record(std::string_view text) {
    constexpr size_t kLongestRecord = 16 << 20;  // a longer line is a whole data set, not to be parsed twice
    text = trim(text);
    const std::string_view line = text.substr(0, text.find('\n'));
    if (line.size() > kLongestRecord) return false;
    const nlohmann::json first = parse_json_line(line);
    return first.is_object() && !first.contains("data");
  }

  void read_json(const std::string& text, const Path& path) {
    if (starts_with_record(text)) {
      read_lines(text, path);
    } else if (trim(text).starts_with('[')) {
      read_document(parse_json_object(fmt::format("{{\"data\": {}\n}}", text), path), path);
    } else {
      read_document(parse_json_object(text, path), path);
    }
  }

  // A row is what a line of JSON would be.
  void read_table(TableReader& table) {
    std::vector<size_t> columns;
    for (size_t i = 0; i < table.columns().size(); ++i) {
      const std::string& name = table.columns()[i].name;
      if (is_any_of(name, {"id", "context", "question", "answers", "is_impossible", "qas", "paragraphs"}))
        columns.push_back(i);
    }
    if (columns.empty()) {
      reject("{} has none of SQuAD's columns: id, context, question and answers. It has: {}", table.path().string(),
             table.list_columns());
    }
    table.select(columns);
    for (TableRow row; table.next(row);) {
      nlohmann::json record = nlohmann::json::object();
      for (size_t i = 0; i < row.size(); ++i) {
        const std::string value = spelling_of(row[i]).value_or("null");
        record[table.columns()[columns[i]].name] =
            row[i].kind == Cell::Kind::text ? nlohmann::json(value) : parse_json_line(value);
      }
      read_record({record, table.place()});
    }
  }

  void read_lines(std::string_view text, const Path& path) {
    int64_t number = 0;
    for (const std::string_view line : split_lines(text)) {
      const std::string place = fmt::format("{} line {}", path.string(), ++number);
      if (trim(line).empty()) continue;
      const nlohmann::json record = parse_json_line(line);
      if (!record.is_object()) reject("{}: {}", place, json_line_fault(line));
      read_record({record, place});
    }
  }

  void read_document(const nlohmann::json& json, const Path& path) {
    const Node top{json, path.string()};
    const nlohmann::json stated = json.value("version", nlohmann::json());
    const std::string version = to_lower(stated.is_string() ? stated.get<std::string>() : stated.dump());
    data_.is_version_2 |= version == "v2.0" || version == "2.0";
    data_.is_korquad |= version.starts_with("korquad");
    for (const Node& record : top.list("data")) read_record(record);
  }

  void read_record(const Node& record) {
    if (record.has("qas")) return read_paragraph(record);
    if (record.has("paragraphs") || !(record.has("question") || record.has("context"))) {
      for (const Node& paragraph : record.list("paragraphs")) read_paragraph(paragraph);
      return;
    }
    // The questions about one context follow each other, and it is encoded once for them all.
    std::string context = record.text("context");
    if (data_.contexts.empty() || data_.contexts.back() != context) data_.contexts.push_back(std::move(context));
    read_question(record);
  }

  void read_paragraph(const Node& paragraph) {
    data_.contexts.push_back(paragraph.text("context"));
    for (const Node& node : paragraph.list("qas")) read_question(node);
  }

  void read_question(const Node& node) {
    Question question{node.text("id"), node.text("question"), data_.contexts.size() - 1};
    if (node.json.value("is_impossible", nlohmann::json()) == true) {
      has_impossible_ = true;
    } else if (node.has("answers")) {
      question.answers = read_answers(node);
    } else {
      question.is_labelled = false;
    }
    data_.questions.push_back(std::move(question));
    progress::tick();
  }

  SquadData data_;
  bool has_impossible_ = false;
};

}  // namespace

SquadData SquadData::read(const std::vector<TaskFile>& files) {
  SquadReader reader;
  for (const TaskFile& file : files) reader.read_file(file.path);
  return std::move(reader).finish();
}

}  // namespace bert
