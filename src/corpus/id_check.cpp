#include "corpus/id_check.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "corpus/id_rows.h"
#include "corpus/text/text_reader.h"

namespace bert {
namespace {

constexpr size_t kJudgedTokens = 1 << 15;

// The share of the ids that come back when their text is encoded again.
double round_trip_share(const BulkEncoder::Lines& lines, const Tokenizer& tokenizer) {
  std::map<int32_t, int64_t> missing;
  size_t begin = 0;
  size_t last = 0;
  for (const size_t end : lines.line_ends) {
    // A document is decoded whole, since a tokenizer may put a space before a text.
    if (std::exchange(last, end) != end || begin >= kJudgedTokens) continue;
    const auto ids = lines.ids.subspan(begin, std::min(end - begin, kJudgedTokens));
    for (const int32_t id : ids) ++missing[id];
    for (const int32_t id : tokenizer.encode(tokenizer.decode(ids))) --missing[id];
    begin += ids.size();
  }
  int64_t lost = 0;
  for (const auto& [id, count] : missing) lost += std::max<int64_t>(count, 0);
  return 1 - static_cast<double>(lost) / static_cast<double>(std::max<size_t>(begin, 1));
}

// Each of these three returns what speaks against the tokenizer, or nothing.

// Another tokenizer's [CLS] is a plain token here.
std::string judge_first_ids(const CorpusChunk& chunk, const Tokenizer& tokenizer) {
  constexpr size_t kLeastRows = 8;
  const int32_t first = chunk.ids[0];
  const auto starts_alike = [&](size_t start) { return start == chunk.ids.size() || chunk.ids[start] == first; };
  if (chunk.row_ends.size() < kLeastRows || is_added_to_sequences(tokenizer, first) ||
      !std::ranges::all_of(chunk.row_ends, starts_alike)) {
    return "";
  }
  return fmt::format("every row starts with {}, which is its plain token '{}'", first, tokenizer.token(first));
}

// The right tokenizer gives back nearly all.
std::string judge_round_trip(const BulkEncoder::Lines& lines, const Tokenizer& tokenizer) {
  const double share = round_trip_share(lines, tokenizer);
  return share >= 0.9 ? "" : fmt::format("it gives back only {:.0f}% of them from their own text", 100 * share);
}

// About one token in ten of prose is such a mark. A small vocabulary may be for proteins or the like.
std::string judge_punctuation(std::span<const int32_t> ids, const Tokenizer& tokenizer) {
  constexpr int64_t kLeastTokens = 2000;
  constexpr int32_t kLeastSizeForProse = 10'000;
  if (std::ssize(ids) < kLeastTokens || tokenizer.size() < kLeastSizeForProse) return "";
  ids = ids.first(std::min(ids.size(), kJudgedTokens));
  const auto is_mark = [&](int32_t id) {
    return is_any_of(trim(tokenizer.vocabulary().text_of(id)), {".", ",", "。", "，", "、", "،", "।"});
  };
  return 500 * std::ranges::count_if(ids, is_mark) >= std::ssize(ids) ? ""
                                                                      : "they have next to no full stops or commas";
}

void judge_rows(const Path& file, const CorpusChunk& chunk, const Tokenizer& tokenizer) {
  constexpr size_t kShownTokens = 16;
  IdRowSplitter splitter(tokenizer);
  const BulkEncoder::Lines lines = splitter.split(chunk);
  const std::string start = tokenizer.decode(lines.ids.first(std::min(lines.ids.size(), kShownTokens)));
  log::info("the ids start with: {}", start);
  const std::string first_ids = judge_first_ids(chunk, tokenizer);
  std::vector signs = {first_ids, judge_round_trip(lines, tokenizer), judge_punctuation(lines.ids, tokenizer)};
  std::erase(signs, "");
  if (!signs.empty()) {
    const std::string doubt = fmt::format(
        "the ids in {} do not seem to be those of {}: {}. They start with '{}'. Give the --tokenizer that made them",
        file.string(), tokenizer.files().path.string(), join(signs, ", and "), start);
    if (!first_ids.empty() && signs.size() > 1) reject("{}", doubt);
    log::warn("{}", doubt);
  }
  const std::optional<int32_t> mask = tokenizer.vocabulary().special.mask;
  if (mask && 100 * std::ranges::count(chunk.ids, *mask) > std::ssize(chunk.ids)) {
    log::warn("the rows of {} are already masked, and {} will be learned as a word. Give the ids from before masking",
              file.string(), tokenizer.token(*mask));
  }
}

}  // namespace

void check_ids_against_tokenizer(const TextInput& input, const Tokenizer& tokenizer) {
  CorpusChunk chunk;
  for (const Path& file : input.files) {
    for (TextReader reader(input, {file}); reader.next(chunk);) {
      if (!chunk.ids.empty()) return judge_rows(file, chunk, tokenizer);
    }
  }
}

}  // namespace bert
