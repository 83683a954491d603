#include "data/samples.h"

#include <algorithm>

namespace bert {

Samples::Samples(std::vector<int32_t> words) : words_(std::move(words)) {
  for (int64_t start = 0; start < std::ssize(words_); start += std::ssize(Sample(&words_[start]).record())) {
    starts_.push_back(start);
  }
}

void Samples::add(std::span<const int32_t> tokens, std::span<const int32_t> types,
                  std::span<const int32_t> masked_positions, std::span<const int32_t> masked_ids,
                  int32_t sentence_label) {
  starts_.push_back(std::ssize(words_));
  words_.resize(words_.size() + Sample::record_words(std::ssize(tokens), std::ssize(masked_ids)));
  int32_t* record = &words_[starts_.back()];
  record[Sample::kLength] = static_cast<int32_t>(tokens.size());
  record[Sample::kMasked] = static_cast<int32_t>(masked_ids.size());
  record[Sample::kLabel] = sentence_label;
  int32_t* next = record + Sample::kHeader;
  for (const auto part : {tokens, masked_positions, masked_ids}) next = std::copy(part.begin(), part.end(), next);
  std::copy(types.begin(), types.end(), reinterpret_cast<uint8_t*>(next));
}

void Samples::add(Sample sample, int32_t slot) {
  starts_.push_back(std::ssize(words_));
  const auto record = sample.record();
  words_.insert(words_.end(), record.begin(), record.end());
  words_[starts_.back() + Sample::kSlot] = slot;
}

}  // namespace bert
