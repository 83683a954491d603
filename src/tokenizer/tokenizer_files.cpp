#include "tokenizer/tokenizer_files.h"

#include <algorithm>
#include <array>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"
#include "tokenizer/spiece_model.h"
#include "tokenizer/tokenizer_json.h"

namespace bert {
namespace {

using nlohmann::json;

constexpr int64_t kMaxFileBytes = 256 << 20;
constexpr const char* kJson = "tokenizer.json";
constexpr const char* kPlain = "vocab.txt";
constexpr const char* kSpiece = "spiece.model";
constexpr const char* kConfig = "tokenizer_config.json";
constexpr const char* kNames = "special_tokens_map.json";
constexpr const char* kAdded = "added_tokens.json";

struct Role {
  const char* key;  // in tokenizer_config.json
  const char* bert_name;
  const char* albert_name;
  std::optional<int32_t> SpecialIds::*id;
};
constexpr std::array kRoles = {
    Role{"unk_token", "[UNK]", "<unk>", &SpecialIds::unk}, Role{"cls_token", "[CLS]", "[CLS]", &SpecialIds::cls},
    Role{"sep_token", "[SEP]", "[SEP]", &SpecialIds::sep}, Role{"mask_token", "[MASK]", "[MASK]", &SpecialIds::mask},
    Role{"pad_token", "[PAD]", "<pad>", &SpecialIds::pad}};

Vocabulary read_vocab_txt(const Path& path) {
  const std::string text = read_text(path, kMaxFileBytes);
  std::vector<std::string_view> lines = split_lines(text);
  // Editors add blank lines at the end. Elsewhere a blank line has an id, and removing it would shift the rest.
  while (!lines.empty() && trim(lines.back()).empty()) lines.pop_back();
  Vocabulary vocabulary{.piece_count = lines.size()};
  vocabulary.tokens.reserve(lines.size());
  for (const std::string_view line : lines) vocabulary.tokens.emplace_back(trim(line).empty() ? line : trim(line));
  return vocabulary;
}

// An uncased vocabulary has capitals only in special tokens such as [CLS].
bool looks_cased(const Vocabulary& vocabulary) {
  return std::ranges::any_of(vocabulary.tokens, [](const std::string& token) {
    return !token.starts_with('[') && !token.starts_with('<') && to_lower(token) != token;
  });
}

std::optional<Path> vocabulary_in(const Path& folder) {
  // tokenizer.json comes first, as it does for transformers, and it includes any added tokens.
  for (const char* name : {kJson, kPlain, kSpiece}) {
    if (is_file(folder / name)) return folder / name;
  }
  return std::nullopt;
}

// The standard name of the kind of file that this is.
std::string_view kind_of(const Path& path) {
  const std::string extension = to_lower(path.extension().string());
  if (extension == ".json") return kJson;
  return extension == ".model" || extension == ".spm" ? kSpiece : kPlain;
}

// Fills in a TokenizerFiles. TokenizerFiles::load calls its steps in order.
class Loader {
 public:
  Loader(const Path& file, TokenizerFiles& files) : file_(file), kind_(kind_of(file)), files_(files) {}

  void read_vocabulary(bool whole_folder) {
    if (kind_ == kPlain) {
      vocabulary_ = read_vocab_txt(file_);
      files_.contents[kPlain] = join(vocabulary_.tokens, "\n") + "\n";
    } else if (kind_ == kSpiece) {
      vocabulary_ = parse_spiece_model(files_.contents[kSpiece] = read_file(file_, kMaxFileBytes), file_);
    } else {
      vocabulary_ = parse_tokenizer_json(files_.contents[kJson] = read_text(file_, kMaxFileBytes), file_);
      if (whole_folder && is_file(beside(kPlain))) {
        files_.contents[kPlain] = join(read_vocab_txt(beside(kPlain)).tokens, "\n") + "\n";
      }
      if (whole_folder && is_file(beside(kSpiece)))
        files_.contents[kSpiece] = read_file(beside(kSpiece), kMaxFileBytes);
    }
    if (vocabulary_.tokens.empty()) reject("{} has no tokens. Copy it again", file_.string());
    stored_rules_ = vocabulary_.rules.describe();
  }

  // A file named directly still takes its settings from its Hugging Face folder.
  void read_settings() {
    if (kind_ != kJson && file_.filename() != kind_) return;
    config_ = read_beside(kConfig);
    names_ = read_beside(kNames);
    if (config_.contains("word_tokenizer_type")) {
      files_.warnings.push_back(fmt::format(
          "{} is for BertJapaneseTokenizer, but text is split here by BertTokenizer's rules, which give other ids. "
          "Use pre-masked shards made with that tokenizer, or train a vocabulary with bert_data vocab",
          beside(kConfig).string()));
    }
    const json listed = config_.value("added_tokens_decoder", json::object());
    for (const auto& [id, token] : listed.items()) {
      add_token(token.at("content"), json::parse(id), token.value("special", false), token.value("normalized", false));
      if (token.value("single_word", false)) vocabulary_.obstacle = "it has an added token with single_word";
    }
    const json added = read_beside(kAdded);
    for (const auto& [token, id] : added.items()) add_token(token, id, false, true);
  }

  // A tokenizer.json with steps of its own is run as it stands. For any other, the settings choose the steps.
  void settle_pipeline(const CaseOptions& options) {
    const TextRules& rules = vocabulary_.rules;
    has_own_steps_ = kind_ == kJson && (!vocabulary_.unknown_step.empty() || vocabulary_.pipeline != rules.pipeline());
    if (has_own_steps_ && !is_bert() && config_.value("tokenizer_class", json()).dump().starts_with("\"Albert")) {
      has_own_steps_ = false;
      files_.warnings.push_back(fmt::format(
          "{} has other steps than ALBERT's, but {} names AlbertTokenizer, so ALBERT's are run, as in transformers. "
          "To run the file's own, set tokenizer_class to PreTrainedTokenizerFast",
          file_.string(), kConfig));
    }
    if (has_own_steps_ && vocabulary_.obstacle.empty()) vocabulary_.obstacle = vocabulary_.unknown_step;
    if (!vocabulary_.obstacle.empty()) has_own_steps_ = false;
    if (!has_own_steps_) {
      settle_rules(options);
      vocabulary_.pipeline = rules.pipeline();
    } else if (options.lower_case.value_or(rules.lower_case) != rules.lower_case ||
               options.strip_accents.value_or(rules.strip_accents) != rules.strip_accents) {
      reject("{} has steps of its own, which leave text {}. Drop the options for case and accents, or edit the file",
             file_.string(), rules.describe());
    }
  }

  void settle_rules(const CaseOptions& options) {
    TextRules& rules = vocabulary_.rules;
    const bool is_stated = kind_ == kJson || files_.contents.contains(kConfig);
    if (!is_stated && !options.lower_case && looks_cased(vocabulary_)) {
      rules.lower_case = rules.strip_accents = !options.guess_case;
      if (rules.lower_case) {
        files_.warnings.push_back(
            fmt::format("{} has capitals, but the text is lower-cased. Pass --cased to keep them", file_.string()));
      }
    }
    if (const auto lower_case = flag("do_lower_case")) {
      if (is_bert() && *lower_case != rules.lower_case) rules.strip_accents = *lower_case;
      rules.lower_case = *lower_case;
    }
    rules.strip_accents = is_bert() ? flag("strip_accents").value_or(rules.strip_accents)
                                    : !flag("keep_accents").value_or(!rules.strip_accents);
    rules.isolate_cjk = flag("tokenize_chinese_chars").value_or(rules.isolate_cjk);
    if (options.lower_case && *options.lower_case != rules.lower_case) {
      rules.lower_case = *options.lower_case;
      // In Hugging Face's BERT accents follow the case unless they are set. In its ALBERT they never do.
      if (is_bert() && !flag("strip_accents")) rules.strip_accents = rules.lower_case;
    }
    rules.strip_accents = options.strip_accents.value_or(rules.strip_accents);
  }

  void find_special_tokens() {
    for (const Role& role : kRoles) {
      std::optional<int32_t>& id = vocabulary_.special.*role.id;
      for (const std::string& name : {stated_name(role), std::string(role.bert_name), std::string(role.albert_name)}) {
        if (!id && !name.empty()) id = vocabulary_.find(name);
      }
      if (!id && !is_bert()) id = append_piece(role.albert_name);
      if (id && !vocabulary_.is_added(*id)) vocabulary_.added.push_back({*id});
    }
    if (!vocabulary_.special.mask && !files_.contents.contains(kConfig)) {
      reject("{} has no [MASK] token. A BERT vocabulary has one token a line and nothing else", file_.string());
    }
    if (appended_.empty()) return;
    files_.warnings.push_back(
        fmt::format("{} lacks special tokens, so these are appended: {}", file_.string(), join(appended_, ", ")));
  }

  // The heads need a special token at position 0, so a form for which the files state none gets BERT's.
  void settle_template() {
    const SequenceTemplate& stated = vocabulary_.sequence_template;
    const auto bert = SequenceTemplate::bert(vocabulary_.special.cls.value_or(0), vocabulary_.special.sep.value_or(0));
    const auto parts = [&](SequenceForm form) { return (stated.special_count(form) > 0 ? stated : bert).parts(form); };
    vocabulary_.sequence_template = {parts(SequenceForm::single), parts(SequenceForm::pair)};
    has_own_template_ = vocabulary_.sequence_template != bert;
  }

  // The user's files stay as they are wherever AutoTokenizer would then give our ids.
  void update_contents() {
    const TextRules& rules = vocabulary_.rules;
    const bool has_changed = !appended_.empty() || rules.describe() != stored_rules_;
    // With a tokenizer.json, transformers needs neither sentencepiece nor protobuf.
    if (kind_ == kSpiece || (kind_ == kJson && has_changed && vocabulary_.obstacle.empty())) {
      files_.contents[kJson] = tokenizer_json(vocabulary_);
    }
    if (!vocabulary_.obstacle.empty() && files_.contents.contains(kConfig))
      return;  // we cannot tell what it should say
    json config = config_;
    const auto state = [&](const char* key, const json& value, const json& by_default) {
      const json& stated = config.contains(key) && !config[key].is_null() ? config[key] : by_default;
      if (stated != value) config[key] = value;
    };
    if (!files_.contents.contains(kConfig)) {
      config = {{"tokenizer_class", is_bert() ? "BertTokenizer" : "AlbertTokenizer"},
                {"do_lower_case", rules.lower_case}};
    }
    state("do_lower_case", rules.lower_case, true);
    if (is_bert()) {
      state("strip_accents", rules.strip_accents, rules.lower_case);
      state("tokenize_chinese_chars", rules.isolate_cjk, true);
    } else {
      state("keep_accents", !rules.strip_accents, false);
    }
    // AlbertTokenizer takes id 1 for unknown, and fails without a charsmap. The plain class follows tokenizer.json.
    const bool needs_plain_class =
        has_own_steps_ || has_own_template_ || (!is_bert() && (vocabulary_.special.unk != 1 || rules.charsmap.empty()));
    if (needs_plain_class) {
      config["tokenizer_class"] = "PreTrainedTokenizerFast";
      config["model_input_names"] = {"input_ids", "token_type_ids", "attention_mask"};
    }
    for (const Role& role : kRoles) {
      const std::optional<int32_t> id = vocabulary_.special.*role.id;
      const char* usual = needs_plain_class ? "" : is_bert() ? role.bert_name : role.albert_name;
      const std::string stated = stated_name(role);
      if (id && vocabulary_.tokens[*id] != (stated.empty() ? usual : stated))
        config[role.key] = vocabulary_.tokens[*id];
    }
    if (config != config_) files_.contents[kConfig] = config.dump(2) + "\n";
  }

 private:
  bool is_bert() const { return vocabulary_.rules.kind == TokenizerKind::wordpiece; }
  Path beside(const char* name) const { return file_.parent_path() / name; }

  json read_beside(const char* name) {
    if (!is_file(beside(name))) return json::object();
    return parse_json_object(files_.contents[name] = read_text(beside(name), kMaxFileBytes), beside(name));
  }

  std::optional<bool> flag(const char* key) const {
    if (!config_.contains(key) || config_[key].is_null()) return std::nullopt;
    return config_[key].get<bool>();
  }

  std::string stated_name(const Role& role) const {
    for (const json* file : {&config_, &names_}) {
      if (!file->contains(role.key) || (*file)[role.key].is_null()) continue;
      const json& name = (*file)[role.key];
      return name.is_object() ? name.at("content") : name;
    }
    return "";
  }

  void add_token(const std::string& token, int64_t id, bool is_special, bool is_normalized) {
    place_token(vocabulary_, token, id, file_.parent_path());
    const auto index = static_cast<int32_t>(id);
    if (!vocabulary_.is_added(index)) vocabulary_.added.push_back({index, is_special, is_normalized});
  }

  int32_t append_piece(const char* token) {
    const auto id = narrow<int32_t>(vocabulary_.tokens.size());
    if (vocabulary_.piece_count == vocabulary_.tokens.size()) {
      ++vocabulary_.piece_count;
      vocabulary_.scores.push_back(0);
      if (files_.contents.contains(kSpiece)) files_.contents[kSpiece] += spiece_control_piece(token);
    }
    vocabulary_.tokens.emplace_back(token);
    appended_.push_back(fmt::format("{} as id {}", token, id));
    return id;
  }

  const Path& file_;
  std::string_view kind_;
  TokenizerFiles& files_;
  Vocabulary& vocabulary_ = files_.vocabulary;
  std::string stored_rules_;
  bool has_own_steps_ = false;     // other than those of BertTokenizer or AlbertTokenizer
  bool has_own_template_ = false;  // likewise
  json config_ = json::object();
  json names_ = json::object();
  std::vector<std::string> appended_;
};

}  // namespace

bool TokenizerFiles::exists_in(const Path& folder) { return vocabulary_in(folder).has_value(); }

bool TokenizerFiles::is_file_name(const std::string& name) {
  return std::ranges::count(std::array{kJson, kPlain, kSpiece, kConfig, kNames, kAdded}, name) > 0;
}

TokenizerFiles TokenizerFiles::load(const Path& path, const CaseOptions& options) {
  const std::optional<Path> file = is_folder(path) ? vocabulary_in(path) : path;
  if (!file) {
    reject("{} holds no tokenizer. Give a vocab.txt, a SentencePiece model, a tokenizer.json, or a folder that has one",
           path.string());
  }
  TokenizerFiles files{.path = path};
  try {
    Loader loader(*file, files);
    loader.read_vocabulary(is_folder(path));
    loader.read_settings();
    loader.settle_pipeline(options);
    loader.find_special_tokens();
    loader.settle_template();
    loader.update_contents();
  } catch (const json::exception& error) {
    reject("a settings file beside {} has a value of the wrong kind ({}). Save the tokenizer again with transformers",
           file->string(), error.what());
  }
  files.vocab_size = std::ssize(files.vocabulary.tokens);
  files.pad_token_id = files.vocabulary.special.pad;
  files.fingerprint = checksum_of(join(files.vocabulary.tokens, "\n"));
  return files;
}

bool TokenizerFiles::owns(const Path& file) const {
  std::error_code ignored;
  const auto is = [&](const Path& other) { return std::filesystem::equivalent(file, other, ignored); };
  return is(path) ||
         (is_file_name(file.filename()) && is((is_folder(path) ? path : path.parent_path()) / file.filename()));
}

void TokenizerFiles::require_runnable() const {
  if (!vocabulary.obstacle.empty()) {
    reject("{} cannot be used on text: {}. Give its vocab.txt or spiece.model alone, if plain BERT or ALBERT will do",
           path.string(), vocabulary.obstacle);
  }
  require_special_tokens();
}

void TokenizerFiles::require_special_tokens() const {
  for (const Role& role : kRoles) {
    if (role.id == &SpecialIds::pad || vocabulary.special.*role.id) continue;
    reject("{} has no {} token. Add it on a line of its own, at the end", path.string(), role.bert_name);
  }
}

}  // namespace bert
