#include "corpus/vocabulary/sentencepiece_trainer.h"

#include <sentencepiece_trainer.h>

#include <algorithm>

#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/unicode.h"

namespace bert {
namespace {

constexpr size_t kSampleBytes = 24 << 20;  // the library needs about 25 times as much
constexpr size_t kSentenceBytes = 2000;
constexpr size_t kOverheadBytes = 8;  // of a sentence, in the same measure

// The library reads its own word mark as a space, and skips a sentence with its mark for an unknown piece.
bool is_usable(std::string_view sentence) {
  if (sentence.find("\u2585") != std::string_view::npos) return false;
  while (!sentence.empty()) {
    const auto [code, bytes] = unicode::decode(sentence);
    const bool is_blank = (unicode::traits_of(code) & (unicode::kDropped | unicode::kSpace)) != 0;
    if (!is_blank && code != U'\u2581') return true;
    sentence.remove_prefix(bytes);
  }
  return false;
}

class Feeder final : public sentencepiece::SentenceIterator {
 public:
  explicit Feeder(std::map<uint64_t, std::string>& sentences) : sentences_(sentences) {}

  bool done() const override { return sentences_.empty(); }
  void Next() override { sentences_.erase(sentences_.begin()); }
  const std::string& value() const override { return sentences_.begin()->second; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  std::map<uint64_t, std::string>& sentences_;
};

}  // namespace

std::vector<std::string> SentencePieceTrainer::prepare(std::string_view text, const TextRules& rules) {
  std::vector<std::string> sentences;
  const Pipeline pipeline = rules.pipeline();
  Normalizer normalizer(pipeline);
  for (const std::string_view line : split_lines(text)) {
    for (std::string_view rest = trim(normalizer.normalize(line)); !rest.empty();) {
      size_t size = std::min(rest.size(), kSentenceBytes);
      while (size < rest.size() && (rest[size] & 0xC0) == 0x80) ++size;
      sentences.emplace_back(rest.substr(0, size));
      rest.remove_prefix(size);
    }
  }
  return sentences;
}

void SentencePieceTrainer::add(std::vector<std::string>&& sentences) {
  for (std::string& sentence : sentences) {
    const size_t bytes = sentence.size() + kOverheadBytes;
    const uint64_t hash = hash_of(sentence);
    if (sample_.try_emplace(hash, std::move(sentence)).second) bytes_ += bytes;
    while (bytes_ > kSampleBytes) bytes_ -= sample_.extract(std::prev(sample_.end())).mapped().size() + kOverheadBytes;
  }
}

bool SentencePieceTrainer::is_empty() const {
  return std::ranges::none_of(sample_, [](const auto& entry) { return is_usable(entry.second); });
}

std::string SentencePieceTrainer::train(int64_t size) && {
  // ALBERT's ids for the special tokens. The number of threads is fixed because the sums' order follows from it.
  const std::unordered_map<std::string, std::string> arguments = {{"model_type", "unigram"},
                                                                  {"vocab_size", std::to_string(size)},
                                                                  {"hard_vocab_limit", "false"},
                                                                  {"character_coverage", "0.99995"},
                                                                  {"pad_id", "0"},
                                                                  {"unk_id", "1"},
                                                                  {"bos_id", "-1"},
                                                                  {"eos_id", "-1"},
                                                                  {"control_symbols", "[CLS],[SEP],[MASK]"},
                                                                  {"num_threads", "16"},
                                                                  {"minloglevel", "2"}};
  Feeder feeder(sample_);
  std::string model;
  const auto status = sentencepiece::SentencePieceTrainer::Train(arguments, &feeder, &model);
  if (!status.ok()) {
    reject("SentencePiece cannot train {} pieces on this text. Raise --size, or give more text. It says: {}", size,
           status.ToString());
  }
  return model;
}

}  // namespace bert
