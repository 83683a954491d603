#include "text/tokenizer_files.h"

#include <algorithm>
#include <vector>

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"

namespace bert {
namespace {

constexpr int64_t kMaxFileBytes = 256 << 20;
constexpr int64_t kMaxTokens = 1 << 26;

using Tokens = std::vector<std::string>;  // by id

Tokens read_vocab_txt(const Path& path) {
  const std::string text = read_text(path, kMaxFileBytes);
  const std::vector<std::string_view> lines = split_lines(text);
  Tokens tokens(lines.begin(), lines.end());
  // Editors add blank lines at the end. Elsewhere a blank line has an id, and removing it would shift the rest.
  while (!tokens.empty() && trim(tokens.back()).empty()) tokens.pop_back();
  for (size_t id = 0; id < tokens.size(); ++id) {
    std::string& token = tokens[id];
    if (!trim(token).empty()) token = std::string(trim(token));
    if (!is_utf8(token)) reject("{} line {} is not UTF-8. Save the file as UTF-8", path.string(), id + 1);
  }
  return tokens;
}

void place_token(Tokens& tokens, const std::string& token, const nlohmann::json& id, const Path& source) {
  if (!id.is_number_unsigned() || id >= kMaxTokens) {
    reject("{}: the token '{}' has the id {}. Save the tokenizer again", source.string(), token, id.dump());
  }
  tokens.resize(std::max(tokens.size(), id.get<size_t>() + 1));
  tokens[id.get<size_t>()] = token;
}

Tokens read_tokenizer_json(const Path& path) {
  using Pointer = nlohmann::json::json_pointer;
  const nlohmann::json json = read_json_object(path);
  const Pointer vocab("/model/vocab");
  if (!json.contains(vocab) || !json[vocab].is_object() || json["model"].contains("merges")) {
    reject("{} is not a WordPiece tokenizer. Use one made for BERT", path.string());
  }
  Tokens tokens;
  for (const auto& [token, id] : json[vocab].items()) place_token(tokens, token, id, path);
  for (const auto& added : json.value("added_tokens", nlohmann::json::array())) {
    if (added.contains("content") && added["content"].is_string() && added.contains("id")) {
      place_token(tokens, added["content"], added["id"], path);
    }
  }
  return tokens;
}

// An uncased vocabulary has capitals only in special tokens such as [CLS].
bool looks_cased(const Tokens& tokens) {
  return std::ranges::any_of(tokens, [](const std::string& token) {
    return !token.starts_with('[') && !token.starts_with('<') && to_lower(token) != token;
  });
}

Path vocabulary_in(const Path& folder) {
  // tokenizer.json comes first, as it does for transformers, and it includes any added tokens.
  return folder / (is_file(folder / "tokenizer.json") ? "tokenizer.json" : "vocab.txt");
}

}  // namespace

bool TokenizerFiles::exists_in(const Path& folder) { return is_file(vocabulary_in(folder)); }

TokenizerFiles TokenizerFiles::load(const Path& path) {
  if (is_folder(path) ? !exists_in(path) : path.extension() == ".model") {
    reject("{} is not a WordPiece tokenizer. Give a vocab.txt, a tokenizer.json, or a folder that has one",
           path.string());
  }
  const Path vocabulary = is_folder(path) ? vocabulary_in(path) : path;
  const bool is_json = vocabulary.extension() == ".json";
  Tokens tokens = is_json ? read_tokenizer_json(vocabulary) : read_vocab_txt(vocabulary);

  TokenizerFiles files;
  if (is_json) {
    files.contents["tokenizer.json"] = read_text(vocabulary, kMaxFileBytes);
  } else {
    files.contents["vocab.txt"] = join(tokens, "\n") + "\n";
  }
  // A file named directly still takes its settings from its Hugging Face folder.
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"}) {
    const Path beside = vocabulary.parent_path() / name;
    if (is_file(beside) && (is_json || vocabulary.filename() == "vocab.txt")) {
      files.contents[name] = read_text(beside, kMaxFileBytes);
      const nlohmann::json json = parse_json_object(files.contents[name], beside);
      if (beside.filename() != "added_tokens.json") continue;
      for (const auto& [token, id] : json.items()) place_token(tokens, token, id, beside);
    }
  }
  if (const Path plain = vocabulary.parent_path() / "vocab.txt"; is_json && is_folder(path) && is_file(plain)) {
    files.contents["vocab.txt"] = join(read_vocab_txt(plain), "\n") + "\n";
  }
  if (!files.contents.contains("tokenizer_config.json")) {
    if (std::ranges::find(tokens, "[MASK]") == tokens.end()) {
      reject("{} has no [MASK] token. A BERT vocabulary has one token a line and nothing else", vocabulary.string());
    }
    files.contents["tokenizer_config.json"] =
        json_document({{"tokenizer_class", "BertTokenizer"}, {"do_lower_case", !looks_cased(tokens)}});
  }
  if (tokens.empty()) reject("{} has no tokens. Copy it again", vocabulary.string());

  files.vocab_size = std::ssize(tokens);
  files.fingerprint = checksum_of(join(tokens, "\n"));
  if (const auto pad = std::ranges::find(tokens, "[PAD]"); pad != tokens.end()) {
    files.pad_token_id = pad - tokens.begin();
  }
  return files;
}

}  // namespace bert
