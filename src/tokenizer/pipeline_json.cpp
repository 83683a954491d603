#include "tokenizer/pipeline_json.h"

#include <fmt/format.h>
#include <yaml-cpp/binary.h>

#include <algorithm>

#include "core/text.h"

namespace bert {
namespace {

using nlohmann::json;
using Parts = std::vector<SequenceTemplate::Part>;

// A stage is null, one step, or a Sequence that has its steps under `list`.
std::vector<const json*> steps_of(const json& file, const char* stage, const char* list) {
  if (!file.contains(stage) || file[stage].is_null()) return {};
  if (file[stage].at("type") != "Sequence") return {&file[stage]};
  std::vector<const json*> steps;
  for (const json& step : file[stage].at(list)) steps.push_back(&step);
  return steps;
}

// Keeps the first complaint, since later ones may only follow from it.
void note_step(const char* stage, const json& step, const char* detail, Vocabulary& vocabulary) {
  if (!vocabulary.unknown_step.empty()) return;
  vocabulary.unknown_step = fmt::format("its {} has the step {}{}, which is not supported", stage,
                                        printable(step.at("type").get<std::string>()), detail);
}

void read_normalizer(const json& step, Vocabulary& vocabulary) {
  std::vector<normalizers::Step>& steps = vocabulary.pipeline.normalizers;
  const std::string type = step.at("type");
  if (type == "BertNormalizer") {
    const bool lower_case = step.value("lowercase", true);
    const json accents = step.value("strip_accents", json());
    steps.emplace_back(normalizers::Bert{step.value("clean_text", true), step.value("handle_chinese_chars", true),
                                         accents.is_null() ? lower_case : accents.get<bool>(), lower_case});
  } else if (type == "NFD" || type == "NFKD") {
    steps.emplace_back(normalizers::Decompose{type == "NFD" ? unicode::Form::nfd : unicode::Form::nfkd});
  } else if (type == "StripAccents") {
    steps.emplace_back(normalizers::StripAccents());
  } else if (type == "Lowercase") {
    steps.emplace_back(normalizers::Lowercase());
  } else if (type == "Precompiled") {
    const std::string base64 = step.at("precompiled_charsmap");
    const std::vector<unsigned char> bytes = YAML::DecodeBase64(base64);
    if (!bytes.empty()) steps.emplace_back(normalizers::Precompiled{{bytes.begin(), bytes.end()}});
    if (bytes.empty() && !base64.empty()) note_step("normalizer", step, " with a damaged table", vocabulary);
  } else if (type == "Replace") {
    const std::string pattern = step.at("pattern").value("String", "");
    const std::string content = step.at("content");
    // Many files join runs of spaces, which changes nothing once the text is cut at spaces.
    const bool joins_spaces = step["pattern"].value("Regex", "") == " {2,}" && content == " ";
    if (!pattern.empty())
      steps.emplace_back(normalizers::Replace{unicode::codes_of(pattern), unicode::codes_of(content)});
    if (pattern.empty() && !joins_spaces) note_step("normalizer", step, " with a Regex or no pattern", vocabulary);
  } else {
    note_step("normalizer", step, "", vocabulary);
  }
}

void read_pre_tokenizer(const json& step, bool is_last, Vocabulary& vocabulary) {
  std::vector<PreTokenizerStep>& steps = vocabulary.pipeline.pre_tokenizers;
  const std::string type = step.at("type");
  if (type == "WhitespaceSplit") {
    steps.push_back(PreTokenizerStep::whitespace_split);
  } else if (type == "BertPreTokenizer") {
    steps.push_back(PreTokenizerStep::bert);
  } else if (type == "Metaspace") {
    const bool is_usual = step.at("replacement").get<std::string>() == kWordStart && step.value("split", true) &&
                          step.value("add_prefix_space", true) && step.value("prepend_scheme", "always") == "always";
    if (!is_usual) note_step("pre_tokenizer", step, " with other settings than ALBERT's", vocabulary);
    if (!is_last) note_step("pre_tokenizer", step, " before another", vocabulary);
    // transformers 4 saved ALBERT, which its first normalizer gives away, without the cut that AlbertTokenizer makes.
    const std::vector<normalizers::Step>& before = vocabulary.pipeline.normalizers;
    const bool is_albert = !before.empty() && before[0] == normalizers::Step(normalizers::Replace{U"``", U"\""});
    if (steps.empty() && is_albert) steps.push_back(PreTokenizerStep::whitespace_split);
    if (steps.empty()) note_step("pre_tokenizer", step, " with no WhitespaceSplit before it", vocabulary);
    steps.push_back(PreTokenizerStep::metaspace);
  } else {
    note_step("pre_tokenizer", step, "", vocabulary);
  }
}

// A template gives each special token's name and its id. One that the vocabulary lacks at that id gets this one.
constexpr int32_t kMissing = -3;
int32_t id_of(const json& token, const json& stated_id, const Vocabulary& vocabulary) {
  const int32_t id = vocabulary.find(token.get<std::string>()).value_or(kMissing);
  return stated_id == id ? id : kMissing;
}

Parts read_parts(const json& step, const char* form, const Vocabulary& vocabulary) {
  Parts parts;
  for (const json& item : step.at(form)) {
    const json& part = item.at(item.contains("Sequence") ? "Sequence" : "SpecialToken");
    const int32_t type = part.at("type_id");
    if (item.contains("Sequence")) {
      parts.push_back({part.at("id") == "A" ? SequenceTemplate::kFirst : SequenceTemplate::kSecond, type});
      continue;
    }
    const json& special = step.at("special_tokens").at(part.at("id").get<std::string>());
    for (size_t i = 0; i < special.at("tokens").size(); ++i) {
      parts.push_back({id_of(special["tokens"].at(i), special.at("ids").at(i), vocabulary), type});
    }
  }
  return parts;
}

// The segments must come once each and in order. The heads read position 0, so if there are special tokens, one must
// stand there. A sample stores a type in one byte.
bool is_usable(const Parts& parts, const std::vector<int32_t>& segments) {
  std::vector<int32_t> others;
  for (const auto [id, type] : parts) {
    if (type < 0 || type > 255) return false;
    if (id < 0) others.push_back(id);
  }
  return others == segments && (parts.size() == segments.size() || parts[0].id >= 0);
}

void read_post_processor(const json& step, Vocabulary& vocabulary) {
  constexpr int32_t kA = SequenceTemplate::kFirst;
  constexpr int32_t kB = SequenceTemplate::kSecond;
  const std::string type = step.at("type");
  SequenceTemplate result;
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    const int32_t cls = id_of(step.at("cls").at(0), step["cls"].at(1), vocabulary);
    const int32_t sep = id_of(step.at("sep").at(0), step["sep"].at(1), vocabulary);
    result = type == "BertProcessing"
                 ? SequenceTemplate::bert(cls, sep)
                 : SequenceTemplate({{cls}, {kA}, {sep}}, {{cls}, {kA}, {sep}, {sep}, {kB}, {sep}});
  } else if (type == "TemplateProcessing") {
    result = {read_parts(step, "single", vocabulary), read_parts(step, "pair", vocabulary)};
  } else {
    return note_step("post_processor", step, "", vocabulary);
  }
  if (!is_usable(result.parts(SequenceForm::single), {kA}) || !is_usable(result.parts(SequenceForm::pair), {kA, kB})) {
    return note_step("post_processor", step,
                     " with a token that is not at its id, or without a special token first and $A before $B",
                     vocabulary);
  }
  if (vocabulary.sequence_template != SequenceTemplate())
    note_step("post_processor", step, " after another", vocabulary);
  vocabulary.sequence_template = result;
}

json json_of(const normalizers::Bert& step) {
  return step_json("BertNormalizer", {{"clean_text", step.clean_text},
                                      {"handle_chinese_chars", step.isolate_cjk},
                                      {"strip_accents", step.strip_accents},
                                      {"lowercase", step.lower_case}});
}
json json_of(const normalizers::Replace& step) {
  return step_json("Replace", {{"pattern", {{"String", unicode::text_of(step.pattern)}}},
                               {"content", unicode::text_of(step.content)}});
}
json json_of(const normalizers::Decompose& step) { return step_json(step.form == unicode::Form::nfd ? "NFD" : "NFKD"); }
json json_of(const normalizers::StripAccents& /*step*/) { return step_json("StripAccents"); }
json json_of(const normalizers::Lowercase& /*step*/) { return step_json("Lowercase"); }
json json_of(const normalizers::Precompiled& step) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(step.charsmap.data());
  return step_json("Precompiled", {{"precompiled_charsmap", YAML::EncodeBase64(bytes, step.charsmap.size())}});
}

json json_of(PreTokenizerStep step) {
  switch (step) {
    case PreTokenizerStep::whitespace_split:
      return step_json("WhitespaceSplit");
    case PreTokenizerStep::bert:
      return step_json("BertPreTokenizer");
    case PreTokenizerStep::metaspace:
      return metaspace_json();
  }
  return nullptr;
}

json stage_json(const char* list, const json& steps) {
  return steps.size() == 1 ? steps[0] : step_json("Sequence", {{list, steps}});
}

}  // namespace

json step_json(const char* type, json fields) {
  fields["type"] = type;
  return fields;
}

json metaspace_json() {
  return step_json("Metaspace", {{"replacement", kWordStart}, {"prepend_scheme", "always"}, {"split", true}});
}

json template_json(const Vocabulary& vocabulary) {
  const int32_t cls = vocabulary.special.cls.value_or(0);
  const int32_t sep = vocabulary.special.sep.value_or(0);
  if (vocabulary.sequence_template == SequenceTemplate::bert(cls, sep)) {
    return step_json("BertProcessing",
                     {{"sep", {vocabulary.tokens[sep], sep}}, {"cls", {vocabulary.tokens[cls], cls}}});
  }
  json step = step_json("TemplateProcessing");
  for (const SequenceForm form : {SequenceForm::single, SequenceForm::pair}) {
    for (const auto [id, type] : vocabulary.sequence_template.parts(form)) {
      const std::string name = id >= 0 ? vocabulary.tokens[id] : id == SequenceTemplate::kFirst ? "A" : "B";
      json& part = step[form == SequenceForm::pair ? "pair" : "single"].emplace_back();
      part[id >= 0 ? "SpecialToken" : "Sequence"] = {{"id", name}, {"type_id", type}};
      if (id < 0) continue;
      step["special_tokens"][name] = {{"id", name}, {"ids", json::array({id})}, {"tokens", json::array({name})}};
    }
  }
  return step;
}

void read_stages(const json& file, Vocabulary& vocabulary) {
  for (const json* step : steps_of(file, "normalizer", "normalizers")) read_normalizer(*step, vocabulary);
  const std::vector<const json*> splitters = steps_of(file, "pre_tokenizer", "pretokenizers");
  for (const json* step : splitters) read_pre_tokenizer(*step, step == splitters.back(), vocabulary);
  for (const json* step : steps_of(file, "post_processor", "processors")) read_post_processor(*step, vocabulary);
  if (!vocabulary.unknown_step.empty()) return;
  // Blank lines must give no tokens, and whole-word masking must be able to tell where a word starts.
  if (splitters.empty()) {
    vocabulary.unknown_step = "it has no pre_tokenizer";
  } else if (vocabulary.rules.kind == TokenizerKind::sentencepiece &&
             vocabulary.pipeline.pre_tokenizers.back() != PreTokenizerStep::metaspace) {
    vocabulary.unknown_step = "its model is Unigram, but its pre_tokenizer has no Metaspace step";
  }
}

void write_stages(const Vocabulary& vocabulary, json& file) {
  json steps = json::array();
  for (const normalizers::Step& step : vocabulary.pipeline.normalizers) {
    steps.push_back(std::visit([](const auto& chosen) { return json_of(chosen); }, step));
  }
  file["normalizer"] = stage_json("normalizers", steps);
  steps.clear();
  for (const PreTokenizerStep step : vocabulary.pipeline.pre_tokenizers) steps.push_back(json_of(step));
  file["pre_tokenizer"] = stage_json("pretokenizers", steps);
  file["post_processor"] = template_json(vocabulary);
}

}  // namespace bert
