#include "tokenizer/tokenizer_files.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/encoding.h"
#include "core/errors.h"
#include "core/text.h"
#include "tokenizer/spiece_model.h"
#include "tokenizer/tokenizer_copy.h"
#include "tokenizer/tokenizer_json.h"
#include "tokenizer/tokenizer_settings.h"

namespace bert {
namespace {

using tokenizer_file::kAdded, tokenizer_file::kConfig, tokenizer_file::kJson, tokenizer_file::kMaxBytes,
    tokenizer_file::kNames, tokenizer_file::kPlain, tokenizer_file::kSpiece;

// Shares of a vocabulary's tokens that have capitals. SciBERT's uncased one has 0.5%, and multilingual BERT's cased one
// has 16%. A cased vocabulary of a script without capitals may lie between the limits.
constexpr double kCasedShare = 0.05;
constexpr double kDoubtfulShare = 0.01;

Vocabulary read_vocab_txt(const Path& path) {
  const std::string text = read_text(path, kMaxBytes);
  std::vector<std::string_view> lines = split_lines(text);
  // Editors add blank lines at the end. Elsewhere a blank line has an id, and removing it would shift the rest.
  while (!lines.empty() && trim(lines.back()).empty()) lines.pop_back();
  Vocabulary vocabulary{.piece_count = lines.size()};
  vocabulary.tokens.reserve(lines.size());
  for (const std::string_view line : lines) vocabulary.tokens.emplace_back(trim(line).empty() ? line : trim(line));
  return vocabulary;
}

// Special tokens such as [CLS] do not count.
double share_with_capitals(const Vocabulary& vocabulary) {
  const auto count = std::ranges::count_if(vocabulary.tokens, [](const std::string& token) {
    return !token.starts_with('[') && !token.starts_with('<') && to_lower(token) != token;
  });
  return static_cast<double>(count) / static_cast<double>(vocabulary.tokens.size());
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
      vocabulary_ = parse_spiece_model(files_.contents[kSpiece] = read_file(file_, kMaxBytes), file_);
    } else {
      vocabulary_ = parse_tokenizer_json(files_.contents[kJson] = read_text(file_, kMaxBytes), file_);
      if (whole_folder && is_file(beside(kPlain))) {
        files_.contents[kPlain] = join(read_vocab_txt(beside(kPlain)).tokens, "\n") + "\n";
      }
      if (whole_folder && is_file(beside(kSpiece))) files_.contents[kSpiece] = read_file(beside(kSpiece), kMaxBytes);
    }
    if (vocabulary_.tokens.empty()) reject("{} has no tokens. Copy it again", file_.string());
    stored_rules_ = vocabulary_.rules.describe();
  }

  // A file named directly still takes its settings from its Hugging Face folder.
  void read_settings() {
    if (kind_ != kJson && file_.filename() != kind_) return;
    settings_ = TokenizerSettings::read(file_.parent_path(), files_.contents);
    class_ = settings_.named_class();
    settings_.extend(vocabulary_);
  }

  void find_special_tokens() {
    for (const SpecialRole& role : kSpecialRoles) {
      std::optional<int32_t>& id = vocabulary_.special.*role.id;
      const NamedToken stated = settings_.token_named(role.key);
      for (const std::string& name : {stated.content, std::string(role.bert_name), std::string(role.albert_name)}) {
        if (!id && !name.empty()) id = vocabulary_.find(name);
      }
      if (!id && !is_bert()) id = append_piece(role.albert_name);
      if (id && !vocabulary_.is_added(*id)) vocabulary_.added.push_back({*id, true, stated.is_normalized});
    }
    SpecialIds& special = vocabulary_.special;
    if (settings_.flag(kPadStandInKey) == true && special.pad == special.unk) special.pad.reset();
    if (!special.mask && !settings_.has_config) {
      reject("{} has no [MASK] token. A BERT vocabulary has one token a line and nothing else", file_.string());
    }
    if (!appended_.empty()) warn("{} lacks special tokens, so these are appended: {}", join(appended_, ", "));
  }

  // The heads need a special token at position 0, so a form for which the files state none gets BERT's.
  void settle_template() {
    const SequenceTemplate stated = vocabulary_.sequence_template;
    const auto parts = [&](SequenceForm form) {
      return (stated.special_count(form) > 0 ? stated : bert_template()).parts(form);
    };
    vocabulary_.sequence_template = {parts(SequenceForm::single), parts(SequenceForm::pair)};
    has_new_template_ = vocabulary_.sequence_template != stated;
  }

  // Decides whether the steps of a tokenizer.json are run, or those of BertTokenizer or AlbertTokenizer.
  void choose_steps() {
    const TokenizerClass fitting = is_bert() ? TokenizerClass::bert : TokenizerClass::albert;
    const char* fitting_name = is_bert() ? "BERT" : "ALBERT";
    has_own_steps_ =
        kind_ == kJson && (!vocabulary_.unknown_step.empty() || vocabulary_.pipeline != vocabulary_.rules.pipeline());
    // AlbertTokenizer keeps a file's template, and BertTokenizer does not.
    const bool loses_template = is_bert() && vocabulary_.sequence_template != bert_template();
    if (class_ == fitting && (has_own_steps_ || has_own_word_limit() || loses_template)) {
      warn(
          "{0} has other steps than {1}'s, but its tokenizer_class is {2}, so {1}'s are run, as in transformers. "
          "To run the file's own, set tokenizer_class to PreTrainedTokenizerFast",
          fitting_name, settings_.class_name);
      has_own_steps_ = false;
      has_new_steps_ = true;
      vocabulary_.max_word_letters = Vocabulary().max_word_letters;
      if (loses_template) vocabulary_.sequence_template = bert_template();
    } else if (class_ != fitting && (class_ == TokenizerClass::bert || class_ == TokenizerClass::albert)) {
      warn("{} is run as the {} tokenizer that it is, although its tokenizer_class is {}. Correct that key",
           is_bert() ? "WordPiece" : "SentencePiece", settings_.class_name);
    } else if (class_ == TokenizerClass::plain && kind_ != kJson) {
      warn("{} is run with {}'s steps, although its tokenizer_class is {}. To run that, give its tokenizer.json",
           fitting_name, settings_.class_name);
    }
    if (has_own_steps_ && vocabulary_.obstacle.empty()) vocabulary_.obstacle = vocabulary_.unknown_step;
  }

  // The one place that decides a tokenizer's case and accents.
  void settle_rules(const CaseOptions& options) {
    TextRules& rules = vocabulary_.rules;
    if (has_own_steps_) {
      const bool is_asked_otherwise = options.lower_case.value_or(rules.lower_case) != rules.lower_case ||
                                      options.strip_accents.value_or(rules.strip_accents) != rules.strip_accents;
      if (!is_asked_otherwise || !vocabulary_.obstacle.empty()) return;
      reject("{} has steps of its own, which leave text {}. Drop the options for case and accents, or edit the file",
             file_.string(), rules.describe());
    }
    if (kind_ != kJson && !settings_.flag("do_lower_case")) judge_case_by_tokens(options);
    // The plain class ignores the settings, which are often left over from another tokenizer.
    if (kind_ != kJson || class_ != TokenizerClass::plain) rules = settings_.applied_to(rules);
    if (kind_ == kJson && class_ == (is_bert() ? TokenizerClass::bert : TokenizerClass::albert)) {
      const std::string theirs = settings_.applied_to({.kind = rules.kind}).describe();
      if (theirs != rules.describe()) {
        warn(
            "{} leaves text {}, and so does this program, but transformers would leave it {}. "
            "State which is meant in {}",
            rules.describe(), theirs, kConfig);
      }
    }
    if (options.lower_case && *options.lower_case != rules.lower_case) {
      rules.lower_case = *options.lower_case;
      // In Hugging Face's BERT accents follow the case unless they are set. In its ALBERT they never do.
      if (is_bert() && !settings_.flag("strip_accents")) rules.strip_accents = rules.lower_case;
    }
    rules.strip_accents = options.strip_accents.value_or(rules.strip_accents);
    vocabulary_.pipeline = rules.pipeline();
  }

  void mark_other_special_tokens() {
    for (const NamedToken& token : settings_.other_special_tokens()) {
      const std::optional<int32_t> id = vocabulary_.find(token.content);
      if (id && !vocabulary_.is_added(*id)) vocabulary_.added.push_back({*id, true, token.is_normalized});
    }
  }

  // The user's files stay as they are wherever AutoTokenizer would then give our ids.
  void update_contents() {
    const bool has_changed = has_new_steps_ || !appended_.empty() || vocabulary_.rules.describe() != stored_rules_;
    if (vocabulary_.obstacle.empty()) {
      // With a tokenizer.json, transformers needs neither sentencepiece nor protobuf.
      if (kind_ == kSpiece || (kind_ == kJson && has_changed)) {
        files_.contents[kJson] = tokenizer_json(vocabulary_);
      } else if (kind_ == kJson && has_new_template_) {
        state_template(vocabulary_, files_);
      }
    }
    const bool is_unusual = has_own_steps_ || has_own_word_limit() || class_ == TokenizerClass::plain ||
                            !vocabulary_.obstacle.empty() || vocabulary_.sequence_template != bert_template();
    state_settings(settings_, kind_ == kJson && is_unusual, files_);
  }

  // These come last, and the copied files give them no ids either, so that the copy has the same fingerprint.
  void append_unnumbered_tokens() {
    for (const NamedToken& token : settings_.other_special_tokens()) {
      if (vocabulary_.find(token.content)) continue;
      vocabulary_.added.push_back({narrow<int32_t>(vocabulary_.tokens.size()), true, token.is_normalized});
      vocabulary_.tokens.push_back(token.content);
      ++files_.unnumbered_count;
    }
  }

  void warn_of_ignored_settings() {
    const std::vector<std::string> keys = settings_.ignored_keys(vocabulary_);
    if (keys.empty() || !vocabulary_.obstacle.empty()) return;
    warn(
        "{} is run without the {} of its {}, as in transformers 5. The slow tokenizers of transformers 4 give other "
        "ids: if the model was made with one, list the words to keep whole in additional_special_tokens",
        join(keys, " and "), kConfig);
  }

 private:
  bool is_bert() const { return vocabulary_.rules.kind == TokenizerKind::wordpiece; }
  bool has_own_word_limit() const { return vocabulary_.max_word_letters != Vocabulary().max_word_letters; }
  Path beside(const char* name) const { return file_.parent_path() / name; }

  SequenceTemplate bert_template() const {
    return SequenceTemplate::bert(vocabulary_.special.cls.value_or(0), vocabulary_.special.sep.value_or(0));
  }

  // The format's first argument is the file.
  template <class... Args>
  void warn(fmt::format_string<std::string, Args...> format, Args&&... args) {
    files_.warnings.push_back(fmt::format(format, file_.string(), std::forward<Args>(args)...));
  }

  // For files that do not state the case. A tokenizer_config.json that is silent means lower case to transformers.
  void judge_case_by_tokens(const CaseOptions& options) {
    const double share = share_with_capitals(vocabulary_);
    if (share >= kCasedShare && !settings_.has_config) {
      vocabulary_.rules.lower_case = vocabulary_.rules.strip_accents = false;
    } else if (!options.lower_case) {
      files_.has_stray_capitals = share > 0 && !settings_.has_config;
      if (share < kDoubtfulShare) return;
      warn(
          "{} has capitals in {:.1f}% of its tokens, but the text is lower-cased. If it is a cased vocabulary, name it "
          "{} and set do_lower_case to false in a {} beside it, or pass --cased to bert_data",
          100 * share, kind_, kConfig);
    }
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
  TokenizerSettings settings_;
  TokenizerClass class_ = TokenizerClass::unnamed;
  std::string stored_rules_;
  bool has_own_steps_ = false;     // other than those of BertTokenizer or AlbertTokenizer
  bool has_new_steps_ = false;     // other than those that tokenizer.json lists
  bool has_new_template_ = false;  // likewise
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
    loader.find_special_tokens();
    loader.settle_template();
    loader.choose_steps();
    loader.settle_rules(options);
    loader.mark_other_special_tokens();
    loader.update_contents();
    files.fingerprint = checksum_of(join(files.vocabulary.tokens, "\n"));
    loader.append_unnumbered_tokens();
    loader.warn_of_ignored_settings();
  } catch (const nlohmann::json::exception& error) {
    reject("a settings file beside {} has a value of the wrong kind ({}). Save the tokenizer again with transformers",
           file->string(), error.what());
  }
  files.vocab_size = std::ssize(files.vocabulary.tokens);
  files.pad_token_id = files.vocabulary.special.pad;
  return files;
}

std::vector<std::string> TokenizerFiles::drop_unnumbered_tokens() {
  vocab_size -= std::exchange(unnumbered_count, 0);
  std::vector<std::string> dropped(vocabulary.tokens.begin() + vocab_size, vocabulary.tokens.end());
  vocabulary.tokens.resize(vocab_size);
  std::erase_if(vocabulary.added, [&](const AddedToken& token) { return token.id >= vocab_size; });
  return dropped;
}

bool TokenizerFiles::owns(const Path& file) const {
  std::error_code ignored;
  const auto is = [&](const Path& other) { return std::filesystem::equivalent(file, other, ignored); };
  return is(path) ||
         (is_file_name(file.filename()) && is((is_folder(path) ? path : path.parent_path()) / file.filename()));
}

void TokenizerFiles::require_runnable() const {
  if (!vocabulary.obstacle.empty()) {
    reject(
        "{} cannot be used on text: {}. Train a vocabulary with bert_data vocab. If plain BERT or ALBERT will do, a "
        "vocab.txt or a Unigram spiece.model can be copied to a folder of its own",
        path.string(), vocabulary.obstacle);
  }
  require_special_tokens();
}

void TokenizerFiles::require_special_tokens() const {
  for (const SpecialRole& role : kSpecialRoles) {
    if (role.id == &SpecialIds::pad || vocabulary.special.*role.id) continue;
    reject("{} has no {} token. Add it on a line of its own, at the end", path.string(), role.bert_name);
  }
}

}  // namespace bert
