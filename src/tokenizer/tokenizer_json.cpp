#include "tokenizer/tokenizer_json.h"

#include <algorithm>

#include "core/errors.h"
#include "core/json.h"

namespace bert {
namespace {

using nlohmann::json;

constexpr int64_t kMaxTokens = 1 << 22;
constexpr std::string_view kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string from_base64(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char letter : text.substr(0, text.find_first_not_of(kBase64))) {
    bits = bits << 6 | static_cast<uint32_t>(kBase64.find(letter));
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text;
  uint32_t bits = 0;
  int count = 0;
  for (const unsigned char byte : bytes) {
    bits = bits << 8 | byte;
    for (count += 8; count >= 6; count -= 6) text += kBase64[bits >> (count - 6) & 63];
  }
  if (count > 0) text += kBase64[bits << (6 - count) & 63];
  return text.append((4 - text.size() % 4) % 4, '=');
}

// A stage is null, one step, or a Sequence of them.
std::vector<const json*> steps_of(const json& file, const char* stage, const char* list) {
  if (!file.contains(stage) || file[stage].is_null()) return {};
  if (file[stage].at("type") != "Sequence") return {&file[stage]};
  std::vector<const json*> steps;
  for (const json& step : file[stage].at(list)) steps.push_back(&step);
  return steps;
}

void read_bert_stages(const json& file, Vocabulary& vocabulary) {
  const auto normalizers = steps_of(file, "normalizer", "normalizers");
  const auto splitters = steps_of(file, "pre_tokenizer", "pretokenizers");
  if (normalizers.size() != 1 || normalizers[0]->at("type") != "BertNormalizer" ||
      !normalizers[0]->value("clean_text", true) || splitters.size() != 1 ||
      splitters[0]->at("type") != "BertPreTokenizer") {
    vocabulary.obstacle = "its normalizer or pre_tokenizer is not BERT's";
    return;
  }
  const json& normalizer = *normalizers[0];
  TextRules& rules = vocabulary.rules;
  rules.lower_case = normalizer.value("lowercase", true);
  const bool states_accents = normalizer.contains("strip_accents") && !normalizer["strip_accents"].is_null();
  rules.strip_accents = states_accents ? normalizer["strip_accents"].get<bool>() : rules.lower_case;
  rules.isolate_cjk = normalizer.value("handle_chinese_chars", true);
}

// AlbertTokenizer takes only the pieces and the charsmap from the file, and builds the other stages itself.
void read_albert_stages(const json& file, TextRules& rules) {
  rules = {.kind = TokenizerKind::sentencepiece, .lower_case = false, .strip_accents = false};
  for (const json* step : steps_of(file, "normalizer", "normalizers")) {
    const json& type = step->at("type");
    if (type == "Lowercase") rules.lower_case = true;
    if (type == "StripAccents") rules.strip_accents = true;
    if (type == "Precompiled") rules.charsmap = from_base64(step->at("precompiled_charsmap").get<std::string>());
  }
}

Vocabulary read(const json& file, const Path& source) {
  const json& model = file.at("model");
  if (model.contains("merges") || model.value("type", "") == "WordLevel") {
    reject("{} is not a WordPiece or SentencePiece tokenizer. Use one made for BERT or ALBERT", source.string());
  }
  Vocabulary vocabulary;
  if (model.at("vocab").is_object()) {
    for (const auto& [token, id] : model["vocab"].items()) place_token(vocabulary, token, id, source);
    read_bert_stages(file, vocabulary);
    vocabulary.special.unk = vocabulary.find(model.value("unk_token", "[UNK]"));
    vocabulary.max_word_letters = model.value("max_input_chars_per_word", vocabulary.max_word_letters);
    if (model.value("continuing_subword_prefix", "##") != "##") vocabulary.obstacle = "its subword prefix is not ##";
  } else {
    for (const json& piece : model["vocab"]) {
      vocabulary.tokens.push_back(piece.at(0));
      vocabulary.scores.push_back(piece.at(1));
    }
    read_albert_stages(file, vocabulary.rules);
    vocabulary.special.unk =
        vocabulary.find(model["vocab"].at(model.at("unk_id").get<size_t>()).at(0).get<std::string>());
  }
  vocabulary.piece_count = vocabulary.tokens.size();
  if (!file.contains("added_tokens")) return vocabulary;
  for (const json& added : file["added_tokens"]) {
    place_token(vocabulary, added.at("content"), added.at("id"), source);
    vocabulary.added.push_back({added["id"], added.value("special", false), added.value("normalized", false)});
    if (added.value("single_word", false)) vocabulary.obstacle = "it has an added token with single_word";
  }
  return vocabulary;
}

json step(const char* type, json fields = json::object()) {
  fields["type"] = type;
  return fields;
}

void write_bert_stages(const Vocabulary& vocabulary, json& file) {
  const TextRules& rules = vocabulary.rules;
  file["normalizer"] = step("BertNormalizer", {{"clean_text", true},
                                               {"handle_chinese_chars", rules.isolate_cjk},
                                               {"strip_accents", rules.strip_accents},
                                               {"lowercase", rules.lower_case}});
  file["pre_tokenizer"] = step("BertPreTokenizer");
  file["decoder"] = step("WordPiece", {{"prefix", "##"}, {"cleanup", true}});
  file["model"] = step("WordPiece", {{"unk_token", vocabulary.tokens[vocabulary.special.unk.value_or(0)]},
                                     {"continuing_subword_prefix", "##"},
                                     {"max_input_chars_per_word", vocabulary.max_word_letters}});
  for (size_t id = 0; id < vocabulary.piece_count; ++id) file["model"]["vocab"][vocabulary.tokens[id]] = id;
}

void write_albert_stages(const Vocabulary& vocabulary, json& file) {
  const TextRules& rules = vocabulary.rules;
  json steps = json::array();
  for (const char* quotes : {"``", "''"}) {
    steps.push_back(step("Replace", {{"pattern", {{"String", quotes}}}, {"content", "\""}}));
  }
  if (rules.strip_accents) steps.insert(steps.end(), {step("NFKD"), step("StripAccents")});
  if (rules.lower_case) steps.push_back(step("Lowercase"));
  if (!rules.charsmap.empty()) {
    steps.push_back(step("Precompiled", {{"precompiled_charsmap", to_base64(rules.charsmap)}}));
  }
  file["normalizer"] = step("Sequence", {{"normalizers", steps}});
  file["decoder"] = step("Metaspace", {{"replacement", kWordStart}, {"prepend_scheme", "always"}, {"split", true}});
  file["pre_tokenizer"] = step("Sequence", {{"pretokenizers", {step("WhitespaceSplit"), file["decoder"]}}});
  file["model"] = step("Unigram", {{"unk_id", vocabulary.special.unk.value_or(0)}, {"byte_fallback", false}});
  for (size_t id = 0; id < vocabulary.piece_count; ++id) {
    file["model"]["vocab"].push_back({vocabulary.tokens[id], vocabulary.scores[id]});
  }
}

}  // namespace

void place_token(Vocabulary& vocabulary, const std::string& token, int64_t id, const Path& source) {
  if (id < 0 || id >= kMaxTokens) {
    reject("{}: the token '{}' has the id {}. Save the tokenizer again", source.string(), token, id);
  }
  vocabulary.tokens.resize(std::max<size_t>(vocabulary.tokens.size(), id + 1));
  vocabulary.tokens[id] = token;
}

Vocabulary parse_tokenizer_json(const std::string& text, const Path& source) {
  try {
    return read(parse_json_object(text, source), source);
  } catch (const json::exception& error) {
    reject("{} is not a WordPiece or SentencePiece tokenizer ({}). Save it again with transformers", source.string(),
           error.what());
  }
}

std::string tokenizer_json(const Vocabulary& vocabulary) {
  json file = {{"version", "1.0"}, {"added_tokens", json::array()}};
  std::vector<AddedToken> added = vocabulary.added;
  std::ranges::sort(added, {}, &AddedToken::id);
  for (const AddedToken& token : added) {
    file["added_tokens"].push_back({{"id", token.id},
                                    {"content", vocabulary.tokens[token.id]},
                                    {"special", token.is_special},
                                    {"normalized", token.is_normalized},
                                    {"single_word", false},
                                    {"lstrip", false},
                                    {"rstrip", false}});
  }
  const auto named = [&](std::optional<int32_t> id) { return json{vocabulary.tokens[id.value_or(0)], id.value_or(0)}; };
  file["post_processor"] =
      step("BertProcessing", {{"sep", named(vocabulary.special.sep)}, {"cls", named(vocabulary.special.cls)}});
  vocabulary.rules.kind == TokenizerKind::wordpiece ? write_bert_stages(vocabulary, file)
                                                    : write_albert_stages(vocabulary, file);
  return file.dump() + "\n";
}

}  // namespace bert
