#include "corpus/text_quality.h"

#include <algorithm>
#include <utility>

#include "core/files.h"
#include "core/log.h"

namespace bert {

void DistinctCounter::insert(uint64_t hash) {
  size_t slot = hash >> 1 & (slots_.size() - 1);
  while (slots_[slot] != 0 && slots_[slot] != hash) slot = (slot + 1) & (slots_.size() - 1);
  if (std::exchange(slots_[slot], hash) == 0 && ++used_ > slots_.size() / 2) lower_limit(limit_ / 2);
}

void DistinctCounter::lower_limit(uint64_t limit) {
  limit_ = limit;
  used_ = 0;
  for (const uint64_t hash : std::exchange(slots_, std::vector<uint64_t>(slots_.size()))) {
    if (hash != 0) add(hash);
  }
}

double DistinctCounter::count() const { return static_cast<double>(used_) * 0x1p64 / static_cast<double>(limit_); }

std::vector<uint64_t> DistinctCounter::state() const {
  std::vector<uint64_t> state = {limit_};
  std::ranges::remove_copy(slots_, std::back_inserter(state), uint64_t{0});
  return state;
}

void DistinctCounter::add_state(std::span<const uint64_t> state) {
  if (state[0] < limit_) lower_limit(state[0]);
  for (const uint64_t hash : state.subspan(1)) add(hash);
}

void TextQuality::add_tokens(std::span<const int32_t> tokens) {
  const int32_t unk = unk_id_.value_or(-1);
  uint32_t unknown = 0;
  for (const int32_t token : tokens) unknown += token == unk ? 1 : 0;
  unknown_ += unknown;
  tokens_ += tokens.size();
}

void TextQuality::add_unit(std::span<const int32_t> tokens) {
  ++units_;
  if (std::ranges::all_of(tokens, [&](int32_t token) { return token == unk_id_; })) {
    ++unreadable_units_;
    return;
  }
  distinct_.add(hash_of({reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()}));
}

void TextQuality::add(const Counts& other) {
  tokens_ += other.tokens;
  unknown_ += other.unknown;
  units_ += other.units;
  unreadable_units_ += other.unreadable_units;
  distinct_.add_state(other.distinct);
}

double TextQuality::unknown_share() const {
  return static_cast<double>(unknown_) / static_cast<double>(std::max<uint64_t>(tokens_, 1));
}

double TextQuality::duplicate_share() const {
  const double distinct = distinct_.count() + static_cast<double>(unreadable_units_);
  return units_ == 0 ? 0 : std::max(0.0, 1 - distinct / static_cast<double>(units_));
}

void TextQuality::warn(const char* units, int64_t long_words) const {
  if (unknown_share() > 0.02 && std::cmp_less(2 * long_words, unknown_)) {
    log::warn(
        "{:.1f}% of the tokens are [UNK]. Use a vocabulary that suits the text's language and case, or train one with "
        "bert_data vocab",
        100 * unknown_share());
  }
  // Each long word may have made its sentence look like another.
  if (duplicate_share() > 0.3 + static_cast<double>(long_words) / static_cast<double>(std::max<uint64_t>(units_, 1))) {
    log::warn(
        "{:.0f}% of the {} are duplicates of others, and a model learns little from those. Remove repeated lines and "
        "boilerplate",
        100 * duplicate_share(), units);
  }
}

}  // namespace bert
