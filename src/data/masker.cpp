#include "data/masker.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.h"

namespace bert {

MaskRules::MaskRules(const TokenizerFiles& tokenizer, Masking masking, const MaskShares& shares)
    : masking(masking), shares(shares), roles(tokenizer.vocab_size) {
  tokenizer.require_special_tokens();
  const Vocabulary& vocabulary = tokenizer.vocabulary;
  if (masking != Masking::token && !vocabulary.marks_words()) {
    reject("masking is by words, but the tokens of {} do not show where a word starts. Set masking to token",
           tokenizer.path.string());
  }
  sequence_template = vocabulary.sequence_template;
  mask = vocabulary.special.mask.value_or(0);
  for (int32_t id = 0; id < std::ssize(roles); ++id) {
    roles[id] = masking == Masking::token || vocabulary.starts_word(id) ? Role::word_start : Role::continuation;
    if (id == mask || id == vocabulary.special.pad || sequence_template.adds(id)) roles[id] = Role::special;
  }
}

int32_t Masker::predictions(int64_t length, const MaskShares& shares) {
  // A half is rounded to the even number, as by Python's round() in Google's script.
  return std::max(1, static_cast<int32_t>(std::nearbyint(static_cast<double>(length) * shares.predicted)));
}

void Masker::find_words(std::span<const int32_t> tokens, std::span<const int32_t> spared) {
  words_.clear();
  for (int32_t at = 0; at < std::ssize(tokens); ++at) {
    const MaskRules::Role role = rules_.roles[tokens[at]];
    if (role == MaskRules::Role::special || (!spared.empty() && spared[at] != 0)) continue;
    if (role == MaskRules::Role::continuation && !words_.empty() && words_.back().end == at) {
      ++words_.back().end;
    } else {
      words_.push_back({at, at + 1});
    }
  }
}

// Tries the words in a random order, each as the start of a run, until `count` tokens are taken or none is left.
void Masker::choose_positions(int32_t count) {
  order_.resize(words_.size());
  std::iota(order_.begin(), order_.end(), 0);
  is_taken_.assign(words_.size(), 0);
  for (size_t tried = 0; tried < order_.size() && count > 0; ++tried) {
    std::swap(order_[tried], order_[tried + random_.below(order_.size() - tried)]);
    const size_t first = order_[tried];
    // ALBERT's runs of 1, 2 or 3 words, with chances as 1/n. A run is shortened to fit, and dropped if it overlaps.
    const int32_t draw = rules_.masking == Masking::ngram ? random_.below(11) : 0;
    const size_t most = std::min(words_.size(), first + (draw < 6 ? 1 : draw < 9 ? 2 : 3));
    size_t end = first;
    while (end < most && words_[end].end - words_[first].begin <= count &&
           (end == first || words_[end].begin == words_[end - 1].end)) {
      ++end;
    }
    const auto run = std::span(is_taken_).subspan(first, end - first);
    if (run.empty() || std::ranges::count(run, 1) > 0) continue;
    std::ranges::fill(run, 1);
    count -= words_[end - 1].end - words_[first].begin;
  }
  positions_.clear();
  for (size_t word = 0; word < words_.size(); ++word) {
    for (int32_t at = words_[word].begin; is_taken_[word] != 0 && at < words_[word].end; ++at) positions_.push_back(at);
  }
}

void Masker::add(TokenSequence& sequence, int32_t label, Samples& samples, std::span<const int32_t> spared) {
  std::vector<int32_t>& tokens = sequence.tokens;
  find_words(tokens, spared);
  choose_positions(predictions(std::ssize(tokens), rules_.shares));
  true_ids_.clear();
  for (const int32_t at : positions_) {
    true_ids_.push_back(tokens[at]);
    const MaskShares::Fate fate = rules_.shares.draw_fate(random_);
    if (fate == MaskShares::Fate::masked) tokens[at] = rules_.mask;
    if (fate == MaskShares::Fate::random) tokens[at] = random_.below(rules_.roles.size());
  }
  samples.add(tokens, sequence.types, positions_, true_ids_, label);
}

}  // namespace bert
