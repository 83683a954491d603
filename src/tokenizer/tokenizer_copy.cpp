#include "tokenizer/tokenizer_copy.h"

#include <algorithm>

#include "tokenizer/pipeline_json.h"
#include "tokenizer/tokenizer_json.h"

namespace bert {
namespace {

using nlohmann::json;

// The user's file stays as it is unless a value has changed.
void replace_if_changed(const char* name, const json& before, const json& after, TokenizerFiles& files) {
  if (after != before) files.contents[name] = after.dump(2) + "\n";
}

// It takes id 1 for unknown, fails without a charsmap, and appends [CLS] and [SEP] if they have other names.
bool suits_albert_tokenizer(const Vocabulary& vocabulary) {
  return vocabulary.special.unk == 1 && !vocabulary.rules.charsmap.empty() &&
         vocabulary.special.cls == vocabulary.find("[CLS]") && vocabulary.special.sep == vocabulary.find("[SEP]");
}

void state_rules(const TextRules& rules, json& config) {
  if (rules.kind != TokenizerKind::wordpiece && rules.kind != TokenizerKind::sentencepiece) return;
  const auto state = [&](const char* key, bool value, bool by_default) {
    const json stated = config.contains(key) && !config[key].is_null() ? config[key] : json(by_default);
    if (stated != value) config[key] = value;
  };
  state("do_lower_case", rules.lower_case, true);
  if (rules.kind == TokenizerKind::wordpiece) {
    state("strip_accents", rules.strip_accents, rules.lower_case);
    state("tokenize_chinese_chars", rules.isolate_cjk, true);
  } else {
    state("keep_accents", !rules.strip_accents, false);
  }
}

// Without a padding token transformers cannot make a batch, or it appends one for which the model has no row. Any token
// will do in its place, since attention leaves padding out.
void state_special_tokens(const TokenizerSettings& settings, const Vocabulary& vocabulary, json& config, json& names) {
  SpecialIds ids = vocabulary.special;
  config.erase(kPadStandInKey);
  if (!ids.pad && ids.unk) {
    ids.pad = ids.unk;
    config[kPadStandInKey] = true;
  }
  const bool has_defaults = config["tokenizer_class"] != kPlainClass;
  for (const SpecialRole& role : kSpecialRoles) {
    const std::optional<int32_t> id = ids.*role.id;
    if (!id) continue;
    const char* usual = vocabulary.rules.kind == TokenizerKind::wordpiece ? role.bert_name
                        : vocabulary.rules.kind == TokenizerKind::bpe     ? role.roberta_name
                                                                          : role.albert_name;
    std::string in_force = settings.token_named(role.key).content;
    if (in_force.empty() && has_defaults && !config.contains(role.key)) in_force = usual;
    if (in_force == vocabulary.tokens[*id]) continue;
    config[role.key] = vocabulary.tokens[*id];
    if (names.contains(role.key)) names[role.key] = vocabulary.tokens[*id];
  }
}

// The class that runs a tokenizer.json as it stands has no usual names to fall back on.
void name_special_tokens(const Vocabulary& vocabulary, json& config) {
  for (const SpecialRole& role : kSpecialRoles) {
    const std::optional<int32_t> id = vocabulary.special.*role.id;
    if (id && config.value(role.key, json()).is_null()) config[role.key] = vocabulary.tokens[*id];
  }
}

}  // namespace

void state_settings(const TokenizerSettings& settings, bool runs_json_steps, TokenizerFiles& files) {
  const Vocabulary& vocabulary = files.vocabulary;
  const FittingClass fitting = FittingClass::of(vocabulary.rules.kind);
  json config = settings.config;
  json names = settings.names;
  // The class is always stated, since AutoTokenizer would otherwise choose it by the model's type.
  if (!settings.class_name.empty()) config["tokenizer_class"] = settings.class_name;
  // Of a class that we cannot run as it is set up, we cannot tell what the settings should say.
  if (vocabulary.obstacle.empty() || settings.class_name.empty()) {
    if (runs_json_steps || (fitting.which == TokenizerClass::albert && !suits_albert_tokenizer(vocabulary))) {
      config["tokenizer_class"] = kPlainClass;
      config["model_input_names"] = {"input_ids", "token_type_ids", "attention_mask"};
    } else if (settings.named_class() != fitting.which) {
      config["tokenizer_class"] = fitting.class_name;
    }
    const auto* byte_level = find_step<pre_tokenizers::ByteLevel>(vocabulary.pipeline.pre_tokenizers);
    // transformers 4 sets the step by this key, whatever tokenizer.json says.
    if (byte_level != nullptr && byte_level->adds_space != settings.flag("add_prefix_space").value_or(false)) {
      config["add_prefix_space"] = byte_level->adds_space;
    }
    if (!settings.has_config) config["do_lower_case"] = vocabulary.rules.lower_case;
    state_rules(vocabulary.rules, config);
    state_special_tokens(settings, vocabulary, config, names);
  }
  replace_if_changed(tokenizer_file::kConfig, settings.config, config, files);
  replace_if_changed(tokenizer_file::kNames, settings.names, names, files);
}

void state_template(const Vocabulary& vocabulary, TokenizerFiles& files) {
  std::string& text = files.contents.at(tokenizer_file::kJson);
  json file = parse_json_object(text, files.path);
  file["post_processor"] = template_json(vocabulary);
  text = file.dump() + "\n";
}

void TokenizerFiles::copy_without_template() {
  if (!json_without_template.empty()) contents[tokenizer_file::kJson] = json_without_template;
}

void TokenizerFiles::copy_with_prefix_space() {
  if (!contents.contains(tokenizer_file::kJson)) return;
  json file = parse_json_object(contents.at(tokenizer_file::kJson), path);
  // After another step that cuts the text, ByteLevel would put a space before every part of a word.
  if (!file["pre_tokenizer"].is_object() || file["pre_tokenizer"]["type"] != "ByteLevel") return;
  for (const char* step : {"pre_tokenizer", "post_processor"}) {
    if (file[step].contains("add_prefix_space")) file[step]["add_prefix_space"] = true;
  }
  contents[tokenizer_file::kJson] = file.dump() + "\n";
  const json before = parse_json_object(contents.at(tokenizer_file::kConfig), path);
  json config = before;
  config["add_prefix_space"] = true;
  replace_if_changed(tokenizer_file::kConfig, before, config, *this);
}

void TokenizerFiles::fit_to_model(const ModelLimits& model) {
  const json before = parse_json_object(contents.at(tokenizer_file::kConfig), path);
  json config = before;
  // A lower limit stays, as the user's choice, unless the model is being trained on longer sequences.
  const json stated = config.value("model_max_length", json());
  if (!stated.is_number_integer() || stated < model.trained_length || stated > model.positions) {
    config["model_max_length"] = model.positions;
  }
  // Positions count from the left, and the heads read the first token.
  config["padding_side"] = "right";
  // AlbertTokenizer leaves the types out unless it is asked, and a model with one type has no row for the second.
  config["model_input_names"] = {"input_ids", "token_type_ids", "attention_mask"};
  if (model.type_count <= 1) config["model_input_names"].erase(1);
  if (model.needs_json) name_special_tokens(vocabulary, config);
  replace_if_changed(tokenizer_file::kConfig, before, config, *this);

  if (model.needs_json && !contents.contains(tokenizer_file::kJson) && vocabulary.obstacle.empty()) {
    TokenizerFiles numbered = *this;  // so that the copy has the same fingerprint
    numbered.drop_unnumbered_tokens();
    contents[tokenizer_file::kJson] = tokenizer_json(numbered.vocabulary);
  }

  // Only a tokenizer.json can have more than two types.
  if (model.type_count > 1 && model.type_count < vocabulary.sequence_template.type_count(SequenceForm::pair)) {
    Vocabulary fitted = vocabulary;
    fitted.sequence_template = vocabulary.sequence_template.with_type_count(model.type_count);
    state_template(fitted, *this);
  }
}

}  // namespace bert
