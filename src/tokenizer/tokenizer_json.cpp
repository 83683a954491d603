#include "tokenizer/tokenizer_json.h"

#include <algorithm>

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"
#include "tokenizer/pipeline_json.h"

namespace bert {
namespace {

using nlohmann::json;

constexpr int64_t kMaxTokens = 1 << 22;

void read_wordpiece(const json& model, const Path& source, Vocabulary& vocabulary) {
  vocabulary.rules.kind = TokenizerKind::wordpiece;
  for (const auto& [token, id] : model.at("vocab").items()) place_token(vocabulary, token, id, source);
  vocabulary.special.unk = vocabulary.find(model.value("unk_token", "[UNK]"));
  vocabulary.max_word_letters = model.value("max_input_chars_per_word", vocabulary.max_word_letters);
  if (model.value("continuing_subword_prefix", "##") != "##") vocabulary.obstacle = "its subword prefix is not ##";
}

void read_unigram(const json& model, Vocabulary& vocabulary) {
  vocabulary.rules.kind = TokenizerKind::sentencepiece;
  for (const json& piece : model.at("vocab")) {
    vocabulary.tokens.push_back(piece.at(0));
    vocabulary.scores.push_back(piece.at(1));
  }
  vocabulary.special.unk =
      vocabulary.find(model["vocab"].at(model.at("unk_id").get<size_t>()).at(0).get<std::string>());
  if (model.value("byte_fallback", false)) vocabulary.obstacle = "its model has byte_fallback, which is not supported";
}

// Old files do not name their model, and only its fields tell.
std::string type_of(const json& model) {
  if (model.contains("merges")) return "BPE";
  return model.value("type", model.at("vocab").is_object() ? "WordPiece" : "Unigram");
}

Vocabulary read(const json& file, const Path& source) {
  const json& model = file.at("model");
  Vocabulary vocabulary;
  if (const std::string type = type_of(model); type == "WordPiece") {
    read_wordpiece(model, source, vocabulary);
  } else if (type == "Unigram") {
    read_unigram(model, vocabulary);
  } else {
    reject("{} is not a WordPiece or SentencePiece tokenizer: its model is {}. Use one made for BERT or ALBERT",
           source.string(), printable(type));
  }
  vocabulary.piece_count = vocabulary.tokens.size();
  for (const json& added : file.value("added_tokens", json::array())) {
    place_token(vocabulary, added.at("content"), added.at("id"), source);
    vocabulary.added.push_back({added["id"], added.value("special", false), added.value("normalized", false)});
    if (added.value("single_word", false)) vocabulary.obstacle = "it has an added token with single_word";
  }
  read_stages(file, vocabulary);
  vocabulary.rules = TextRules::of(vocabulary.rules.kind, vocabulary.pipeline);
  return vocabulary;
}

// Writes the model, and the decoder that undoes it.
void write_model(const Vocabulary& vocabulary, json& file) {
  const int32_t unk = vocabulary.special.unk.value_or(0);
  json& model = file["model"];
  switch (vocabulary.rules.kind) {
    case TokenizerKind::wordpiece:
      model = step_json("WordPiece", {{"unk_token", vocabulary.tokens[unk]},
                                      {"continuing_subword_prefix", "##"},
                                      {"max_input_chars_per_word", vocabulary.max_word_letters}});
      for (size_t id = 0; id < vocabulary.piece_count; ++id) model["vocab"][vocabulary.tokens[id]] = id;
      file["decoder"] = step_json("WordPiece", {{"prefix", "##"}, {"cleanup", true}});
      break;
    case TokenizerKind::sentencepiece:
      model = step_json("Unigram", {{"unk_id", unk}, {"byte_fallback", false}});
      for (size_t id = 0; id < vocabulary.piece_count; ++id) {
        model["vocab"].push_back({vocabulary.tokens[id], vocabulary.scores[id]});
      }
      file["decoder"] = metaspace_json();
      break;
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
  write_stages(vocabulary, file);
  write_model(vocabulary, file);
  return file.dump() + "\n";
}

}  // namespace bert
