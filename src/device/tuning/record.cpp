#include "device/tuning/record.h"

#include <algorithm>
#include <cmath>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"

namespace bert {
namespace {

constexpr int64_t kMostBytes = 16 << 20;

// One object of the file. `place` names it in a refusal.
class Fields {
 public:
  Fields(const nlohmann::json& object, std::string place) : object_(object), place_(std::move(place)) {}

  std::string text(const char* key) const {
    if (!at(key).is_string()) refuse(key, "text in quotes");
    return std::string(trim(at(key).get_ref<const std::string&>()));
  }
  std::optional<double> number(const char* key) const {
    if (!at(key).is_number() && !at(key).is_null()) refuse(key, "a number or null");
    return at(key).is_null() ? std::nullopt : std::optional(at(key).get<double>());
  }
  bool flag(const char* key) const {
    if (!at(key).is_boolean()) refuse(key, "true or false");
    return at(key).get<bool>();
  }
  std::vector<Fields> list(const char* key, const char* item) const {
    if (!at(key).is_array()) refuse(key, "a list");
    std::vector<Fields> items;
    for (const auto& value : at(key))
      items.emplace_back(value, fmt::format("{}, {} {}", place_, item, items.size() + 1));
    return items;
  }
  bool has(const char* key) const { return !at(key).is_null(); }
  const std::string& place() const { return place_; }

 private:
  const nlohmann::json& at(const char* key) const {
    static const nlohmann::json absent;
    return object_.contains(key) ? object_[key] : absent;
  }
  [[noreturn]] void refuse(const char* key, const char* wanted) const {
    reject("{}: `{}` must be {}. Start from a tuning.json that a run wrote", place_, key, wanted);
  }

  const nlohmann::json& object_;
  std::string place_;
};

Choice read_choice(const Fields& fields) {
  Choice choice{fields.text("op"), fields.text("shape"), to_lower(fields.text("chosen"))};
  if (!fields.has("candidates")) return choice;
  for (const Fields& candidate : fields.list("candidates", "candidate")) {
    const std::string reason = candidate.has("reason") ? candidate.text("reason") : "it was not admitted";
    choice.candidates.push_back({candidate.text("name"), candidate.number("microseconds"), candidate.number("error"),
                                 candidate.flag("admitted") ? "" : reason,
                                 candidate.has("detail") ? candidate.text("detail") : ""});
  }
  return choice;
}

// More digits than these would be noise.
Json rounded(std::optional<double> value) {
  return value && std::isfinite(*value) ? Json(std::stod(fmt::format("{:.5g}", *value))) : Json();
}

Json json_of(const Choice& choice) {
  Json candidates = Json::array();
  for (const Candidate& candidate : choice.candidates) {
    candidates.push_back({{"name", candidate.name},
                          {"microseconds", rounded(candidate.microseconds)},
                          {"error", rounded(candidate.error)},
                          {"admitted", candidate.is_admitted()}});
    if (!candidate.detail.empty()) candidates.back()["detail"] = candidate.detail;
    if (!candidate.is_admitted()) candidates.back()["reason"] = candidate.flaw;
  }
  return {{"op", choice.op}, {"shape", choice.shape}, {"chosen", choice.chosen}, {"candidates", candidates}};
}

}  // namespace

TuningRecord TuningRecord::read(const Path& path) { return from_json(read_text(path, kMostBytes), path); }

TuningRecord TuningRecord::from_json(const std::string& text, const Path& source) {
  const nlohmann::json object = parse_json_object(text, source);
  const Fields top(object, source.string());
  if (const double version = top.number("format_version").value_or(kFormatVersion); version != kFormatVersion) {
    reject("{} has format_version {}, and this program reads {}. Use a newer bert_pretrain", source.string(), version,
           kFormatVersion);
  }
  TuningRecord record{{top.text("card"), top.text("libraries"), to_lower(top.text("precision"))}};
  for (const Fields& fields : top.list("choices", "choice")) {
    Choice choice = read_choice(fields);
    if (record.find(choice.op, choice.shape) != nullptr) {
      reject("{} has the op and shape of an earlier one. Keep one of them", fields.place());
    }
    record.choices.push_back(std::move(choice));
  }
  return record;
}

std::string TuningRecord::to_json() const {
  Json list = Json::array();
  for (const Choice& choice : choices) list.push_back(json_of(choice));
  return json_document({{"format_version", kFormatVersion},
                        {"card", environment.card},
                        {"libraries", environment.libraries},
                        {"precision", environment.precision},
                        {"choices", list}});
}

const Choice* TuningRecord::find(const std::string& op, const std::string& shape) const {
  const auto found =
      std::ranges::find_if(choices, [&](const Choice& one) { return one.op == op && one.shape == shape; });
  return found != choices.end() ? &*found : nullptr;
}

void TuningRecord::put(const Choice& choice) {
  const Choice* old = find(choice.op, choice.shape);
  (old != nullptr ? choices[old - choices.data()] : choices.emplace_back()) = choice;
}

}  // namespace bert
