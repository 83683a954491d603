#include "tasks/tagging/tagging.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/earlier_run.h"
#include "tasks/tagging/tag_choice.h"
#include "tasks/tagging/tag_scheme.h"
#include "tasks/tagging/word_windows.h"
#include "tasks/text_losses.h"

namespace bert {
namespace {

// Turns sentences into samples. A sample's masked positions are the first pieces of the words that it tags, so the
// samples of a sentence give its words' scores in order.
class WordSamples {
 public:
  WordSamples(const Config& config, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        template_(tokenizer.sequence_template().with_type_count(config.model.type_vocab_size)),
        length_(config.phases[0].sequence_length),
        room_(length_ - template_.special_count(SequenceForm::single)),
        unknown_(tokenizer) {}

  // `tags` has one for each word.
  void add(const Names& words, std::span<const int32_t> tags) {
    std::vector<int32_t> tokens;
    std::vector<int64_t> starts = {0};
    for (const std::string& word : words) {
      const std::vector<int32_t>& pieces = pieces_of(word);
      unknown_.add(pieces);
      long_words_.add(pieces.size(), room_);
      tokens.insert(tokens.end(), pieces.begin(), pieces.begin() + std::min(std::ssize(pieces), room_));
      starts.push_back(std::ssize(tokens));
    }
    const std::vector<WordWindow> windows = cut_word_windows(starts, room_);
    windowed_sentences_ += windows.size() > 1 ? 1 : 0;
    for (const auto& [first, first_tagged, end_tagged, end] : windows) {
      const TokenSequence sequence =
          template_.build(std::span(tokens).subspan(starts[first], starts[end] - starts[first]));
      std::vector<int32_t> positions;
      for (int64_t word = first_tagged; word < end_tagged; ++word) {
        positions.push_back(narrow<int32_t>(template_.start_of_single() + starts[word] - starts[first]));
      }
      samples_.add(sequence.tokens, sequence.types, positions, tags.subspan(first_tagged, positions.size()), 0);
      progress::tick();
    }
  }

  // `data` is train_data or eval_data.
  void tell_of_losses(const char* data) const {
    unknown_.warn(data);
    long_words_.tell(fmt::format("words of {}", data), "sequence_length", length_);
    if (windowed_sentences_ == 0) return;
    log::info("{} of {} exceeded sequence_length. Each is read in overlapping windows, so every word is tagged",
              counted(windowed_sentences_, "sentence"), data);
  }

  Samples take() { return std::move(samples_); }

 private:
  // To a byte-level tokenizer, a word without a space before it is the rest of another.
  const std::vector<int32_t>& pieces_of(const std::string& word) {
    const auto [entry, is_new] = pieces_.try_emplace(word);
    std::vector<int32_t>& pieces = entry->second;
    if (!is_new) return pieces;
    const bool needs_space = tokenizer_.vocabulary().pipeline.is_byte_level() && !word.starts_with(' ');
    pieces = tokenizer_.encode(needs_space ? " " + word : word);
    // A word that the tokenizer drops, such as a soft hyphen, still needs a place for its tag.
    if (pieces.empty()) pieces = {tokenizer_.unk_id() >= 0 ? tokenizer_.unk_id() : tokenizer_.mask_id()};
    return pieces;
  }

  const Tokenizer& tokenizer_;
  SequenceTemplate template_;
  int64_t length_;
  int64_t room_;
  std::unordered_map<std::string, std::vector<int32_t>> pieces_;
  UnknownTokens unknown_;
  CutTexts long_words_;
  int64_t windowed_sentences_ = 0;
  Samples samples_;
};

class Tagging final : public FinetuningTask {
 public:
  Tagging(const Config& config, const TaggedSentences& training, const TaggedSentences& held_out, const TagChoice& tags)
      : FinetuningTask(config, tagging_head(tags.of_head)), tags_(tags.of_head), scheme_(tags.all) {
    std::map<std::string, int32_t> numbers;
    for (const std::string& tag : tags.all) numbers.emplace(tag, narrow<int32_t>(&tag - tags.all.data()));
    const auto numbers_of = [&](const TaggedSentence& sentence) {
      std::vector<int32_t> own(sentence.words.size());
      std::ranges::transform(sentence.tags, own.begin(), [&](const std::string& tag) { return numbers.at(tag); });
      return own;
    };
    const Tokenizer tokenizer(*config.tokenizer);
    WordSamples to_train(config, tokenizer);
    for (const TaggedSentence& sentence : training.sentences) to_train.add(sentence.words, numbers_of(sentence));
    WordSamples to_score(config, tokenizer);
    for (const TaggedSentence& sentence : held_out.sentences) {
      to_score.add(sentence.words, std::vector<int32_t>(sentence.words.size()));
      truth_.push_back(numbers_of(sentence));
      has_truth_ |= !sentence.tags.empty();
    }
    if (!has_finished(config)) {
      to_train.tell_of_losses("train_data");
      to_score.tell_of_losses("eval_data");
      tell_of_scheme();
    }
    set_samples(to_train.take(), to_score.take());
  }

 private:
  void tell_of_scheme() const {
    if (!has_truth_ || scheme_.kind() == TagScheme::Kind::prefixes) return;
    log::info("the tags have no prefix such as B-, {}",
              scheme_.kind() == TagScheme::Kind::bare_types
                  ? "so each run of one tag but O is scored as an entity"
                  : "and none is O, so the only score is the words' accuracy");
  }

  Judgement judge(const std::vector<Values>& scores) const override {
    std::vector<int32_t> best;  // for each word of all the sentences
    for (const Values& of_sample : scores) {
      for (auto word = of_sample.begin(); word != of_sample.end(); word += std::ssize(tags_)) {
        best.push_back(narrow<int32_t>(std::max_element(word, word + std::ssize(tags_)) - word));
      }
    }
    Judgement judgement{.predictions = Json::array()};
    TagScheme::Sentences predicted;
    for (auto next = best.begin(); const std::vector<int32_t>& sentence : truth_) {
      Json& names = judgement.predictions.emplace_back(Json::array());
      for (const int32_t tag : predicted.emplace_back(next, next + std::ssize(sentence))) names.push_back(tags_[tag]);
      next += std::ssize(sentence);
    }
    if (has_truth_) judgement.scores = scheme_.scores(predicted, truth_);
    return judgement;
  }

  Json held_out_truth() const override { return truth_; }

  Names tags_;  // the head's
  TagScheme scheme_;
  TagScheme::Sentences truth_;  // all 0 if the held-out sentences have no tags
  bool has_truth_ = false;
};

std::shared_ptr<FinetuningTask> open_tagging(const Config& config, const ListOptions& options) {
  const TaggedSentences training = TaggedSentences::read(config.phases[0].train_data, options);
  const TaggedSentences held_out = TaggedSentences::read(config.phases[0].eval_data, options);
  const TagChoice tags = TagChoice::make(config, training, held_out);
  log::info("{}: {}", counted(std::ssize(tags.of_head), "tag"), list_names(tags.of_head));
  return std::make_shared<Tagging>(config, training, held_out, tags);
}

}  // namespace

FinetuningKind tagging_kind() {
  const auto read = [](const Section& top, const Config& run) -> TaskSettings {
    ListOptions options;
    read_keys(top, ListOptions::keys(), options);
    options.columns.check(top, run, /*most_texts=*/1);
    return {values_of(ListOptions::keys(), options),
            [=](const Config& config) { return open_tagging(config, options); }};
  };
  return {"token_classification", 128, values_of(ListOptions::keys(), ListOptions()), read,
          /*encodes_single_words=*/true};
}

}  // namespace bert
