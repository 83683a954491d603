#include "tokenizer/bpe_files.h"

#include <algorithm>
#include <bit>

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/merge_table.h"
#include "tokenizer/tokenizer_json.h"
#include "tokenizer/tokenizer_settings.h"

namespace bert {
namespace {

// Finds whole pieces. A trie would take several times as long to build.
class PieceIndex {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit PieceIndex(const Vocabulary& vocabulary)
      : tokens_(vocabulary.tokens), slots_(std::bit_ceil(4 * vocabulary.piece_count + 1), kAbsent) {
    // Of two equal tokens, Hugging Face takes the later.
    for (size_t id = 0; id < vocabulary.piece_count; ++id) slots_[slot_of(tokens_[id])] = static_cast<int32_t>(id);
  }

  int32_t find(std::string_view token) const { return token.empty() ? kAbsent : slots_[slot_of(token)]; }

 private:
  size_t slot_of(std::string_view token) const {
    for (size_t slot = hash_of(token);; ++slot) {
      slot &= slots_.size() - 1;
      if (slots_[slot] == kAbsent || tokens_[slots_[slot]] == token) return slot;
    }
  }

  const std::vector<std::string>& tokens_;
  std::vector<int32_t> slots_;
};

}  // namespace

MergeText parse_merge(std::string_view line, const Path& source) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || line.find(' ', space + 1) != std::string_view::npos) {
    reject("{}: the merge '{}' is not two tokens with one space between them. Copy or download the file again",
           source.string(), printable(shortened(line, 80)));
  }
  return {line.substr(0, space), line.substr(space + 1)};
}

void set_merges(const std::vector<MergeText>& merges, const Path& source, Vocabulary& vocabulary) {
  if (merges.size() > MergeTable::kMaxMerges) {
    reject("{} has {} merges, and the limit is {}. Use a smaller vocabulary", source.string(), merges.size(),
           MergeTable::kMaxMerges);
  }
  const PieceIndex pieces(vocabulary);
  std::string joined;
  vocabulary.merges.reserve(merges.size());
  for (const MergeText& merge : merges) {
    const auto id_of = [&](std::string_view token) {
      if (const int32_t id = pieces.find(token); id != PieceIndex::kAbsent) return id;
      reject(
          "{}: the merge '{} {}' needs the token '{}', which the vocabulary lacks. Use the merges that were saved with "
          "it",
          source.string(), printable(merge.first), printable(merge.second), printable(token));
    };
    joined.assign(merge.first).append(merge.second.substr(std::min(vocabulary.bpe.prefix.size(), merge.second.size())));
    vocabulary.merges.push_back({id_of(merge.first), id_of(merge.second), id_of(joined)});
  }
}

std::optional<BpeFiles> BpeFiles::around(const Path& file) {
  const std::string name = file.string();
  for (const std::string_view ending : {tokenizer_file::kBpeVocab, tokenizer_file::kMerges}) {
    if (!name.ends_with(ending)) continue;
    const std::string start = name.substr(0, name.size() - ending.size());
    return BpeFiles{start + tokenizer_file::kBpeVocab, start + tokenizer_file::kMerges};
  }
  return std::nullopt;
}

Vocabulary BpeFiles::parse(const std::string& vocab_text, const std::string& merges_text) const {
  Vocabulary vocabulary{.pipeline = TextRules{TokenizerKind::bpe}.pipeline()};
  vocabulary.rules = TextRules::of(TokenizerKind::bpe, vocabulary.pipeline);
  const nlohmann::json ids = parse_json_object(vocab_text, vocab);
  for (const auto& [token, id] : ids.items()) {
    if (!id.is_number_integer())
      reject("{}: '{}' has no id. Copy or download the file again", vocab.string(), printable(token));
    place_token(vocabulary, token, id, vocab);
  }
  vocabulary.piece_count = vocabulary.tokens.size();
  std::vector<MergeText> pairs;
  for (const std::string_view line : split_lines(merges_text)) {
    if (!line.starts_with("#version") && !trim(line).empty()) pairs.push_back(parse_merge(trim(line), merges));
  }
  set_merges(pairs, merges, vocabulary);
  // The files do not say how text is cut, and other kinds of BPE are stored under the same names.
  if (!ids.contains(byte_level::spell(" ")) || ids.contains("e</w>")) {
    vocabulary.obstacle = "it is not byte-level BPE, and only a tokenizer.json would say what it is";
  }
  return vocabulary;
}

int64_t count_missing_merges(const Vocabulary& vocabulary) {
  const int64_t merged = std::ranges::count_if(vocabulary.tokens, [](const std::string& token) {
    return unicode::count_characters(token) > 1 && !token.starts_with('<') && !token.starts_with('[');
  });
  const int64_t missing = merged - std::ssize(vocabulary.merges);
  return 20 * missing > merged ? missing : 0;
}

std::optional<std::string> describe_dropped_characters(const Vocabulary& vocabulary) {
  if (vocabulary.rules.kind != TokenizerKind::bpe || vocabulary.bpe.unk || vocabulary.falls_back_to_bytes)
    return std::nullopt;
  if (!vocabulary.pipeline.is_byte_level()) return "any character that it lacks";
  std::string known;
  for (const std::string& token : std::span(vocabulary.tokens).first(vocabulary.piece_count)) {
    if (unicode::count_characters(token) == 1) known += token;
  }
  int missing = 0;
  for (int byte = 0; byte < 0xF5; ++byte) {
    const bool is_in_utf8 = byte != 0xC0 && byte != 0xC1;
    missing += is_in_utf8 && known.find(byte_level::spell(std::string(1, static_cast<char>(byte)))) == std::string::npos
                   ? 1
                   : 0;
  }
  return missing == 0 ? std::nullopt : std::optional(fmt::format("the {} values of a byte that it lacks", missing));
}

}  // namespace bert
