#include "tasks/squad_file.h"

#include "core/encoding.h"
#include "core/errors.h"
#include "core/json.h"

namespace bert {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{1} << 30;

// A value that knows its place in the file, such as "dev.json: data[3].paragraphs[0]".
struct Node {
  [[noreturn]] void refuse(const char* key, const char* kind) const {
    reject("{} needs '{}' to be {}. Give a file in SQuAD's format: data, paragraphs, context, qas, answers", place, key,
           kind);
  }

  std::vector<Node> list(const char* key) const {
    if (!json.contains(key) || !json[key].is_array()) refuse(key, "a list");
    std::vector<Node> items;
    for (const nlohmann::json& item : json[key]) {
      items.push_back({item, fmt::format("{}{}{}[{}]", place, place.ends_with(']') ? "." : ": ", key, items.size())});
    }
    return items;
  }

  // Annotation tools write ids as numbers.
  std::string text(const char* key) const {
    if (!json.contains(key) || !(json[key].is_string() || json[key].is_number())) refuse(key, "text");
    return json[key].is_string() ? json[key].get<std::string>() : json[key].dump();
  }

  int64_t integer(const char* key) const {
    if (!json.contains(key) || !json[key].is_number()) refuse(key, "a number");
    return json[key].get<int64_t>();
  }

  const nlohmann::json& json;
  std::string place;
};

Question read_question(const Node& node, size_t context) {
  Question question{node.text("id"), node.text("question"), context};
  if (node.json.value("is_impossible", nlohmann::json()) == true) return question;
  for (const Node& answer : node.list("answers")) {
    question.answers.push_back({answer.text("text"), answer.integer("answer_start")});
  }
  return question;
}

}  // namespace

SquadData SquadData::read(const std::vector<Path>& files) {
  SquadData data;
  for (const Path& path : files) {
    const nlohmann::json json = parse_json_object(read_text(path, kMaxFileBytes), path);
    const size_t before = data.questions.size();
    data.is_version_2 |= json.value("version", nlohmann::json()) == "v2.0";
    for (const Node& article : Node{json, path.string()}.list("data")) {
      for (const Node& paragraph : article.list("paragraphs")) {
        data.contexts.push_back(paragraph.text("context"));
        for (const Node& node : paragraph.list("qas")) {
          data.questions.push_back(read_question(node, data.contexts.size() - 1));
          data.is_version_2 |= data.questions.back().answers.empty();
        }
      }
    }
    if (data.questions.size() == before) reject("{} has no questions. Add some under qas", path.string());
  }
  return data;
}

}  // namespace bert
