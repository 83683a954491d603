// Checks a row of another program's shard against the model's limits, and names the row if it is faulty.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "core/errors.h"
#include "data/shard.h"

namespace bert {

using Values = std::span<const int32_t>;

inline const int32_t* first_outside(Values values, int64_t end) {
  // The common case is a loop without branches, which vectorises.
  uint32_t highest = 0;
  for (const int32_t value : values) highest = std::max(highest, static_cast<uint32_t>(value));
  if (highest < end) return nullptr;
  return &*std::ranges::find_if(values, [&](int32_t value) { return value < 0 || value >= end; });
}

// The checks on one row. Each returns the part of the row that is real.
class RowChecker {
 public:
  RowChecker(const Path& path, int64_t row, const RowLimits& limits) : path_(path), row_(row), limits_(limits) {}

  size_t length(Values mask, const char* dataset) const {
    const size_t length = std::ranges::count(mask, 1);
    if (length == 0) refuse(fmt::format("{} marks no token. Make the shard again without empty rows", dataset));
    if (first_outside(mask.subspan(length), 1) != nullptr) {
      refuse(fmt::format("{} is not ones followed by zeros. Make the shard again with the padding last", dataset));
    }
    return fitting(length);
  }

  size_t fitting(size_t length) const {
    if (length == 0) refuse("it has a sequence with no token. Make the shard again without it");
    if (std::cmp_greater(length, limits_.length)) {
      refuse(fmt::format("it has {} tokens, and the phase's sequence_length is {}. Raise that, or use shorter shards",
                         length, limits_.length));
    }
    return length;
  }

  Values ids(Values values, const char* dataset) const {
    if (const int32_t* id = first_outside(values, limits_.vocab_size)) {
      refuse(
          fmt::format("{} holds the id {}, outside the vocabulary of {}. Use the tokenizer or vocab_size that the "
                      "shards were made with",
                      dataset, *id, limits_.vocab_size));
    }
    return values;
  }

  Values types(Values values) const {
    if (const int32_t* type = first_outside(values, limits_.type_vocab_size)) {
      refuse(fmt::format("segment_ids holds {}, and type_vocab_size is {}. Raise that, or make the shard again", *type,
                         limits_.type_vocab_size));
    }
    return values;
  }

  // The first 0 ends the list: position 0 is [CLS], which is never masked.
  Values masked_positions(Values padded, size_t length) const {
    const Values positions(padded.begin(), std::ranges::find(padded, 0));
    if (const int32_t* position = first_outside(positions, static_cast<int64_t>(length))) {
      refuse(fmt::format("masked_lm_positions holds {}, outside the row's {} tokens. Make the shard again", *position,
                         length));
    }
    if (std::ranges::adjacent_find(positions, std::greater_equal()) == positions.end()) return positions;
    std::vector<int32_t> sorted(positions.begin(), positions.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      refuse(fmt::format("masked_lm_positions holds {} twice. Make the shard again", *twice));
    }
    return positions;
  }

  int32_t label(int32_t value) const {
    if (value != 0 && value != 1)
      refuse(fmt::format("next_sentence_labels is {}, not 0 or 1. Make the shard again", value));
    return value;
  }

  // The next `count` values of a ragged row.
  Values take(Values& rest, int64_t count, const char* dataset) const {
    if (count < 0 || count > std::ssize(rest)) {
      refuse(
          fmt::format("{} has {} values left where {} are needed. Make the shard again", dataset, rest.size(), count));
    }
    return std::exchange(rest, rest.subspan(count)).first(count);
  }

  [[noreturn]] void refuse(const std::string& complaint) const {
    reject("{} row {}: {}", path_.string(), row_, complaint);
  }

 private:
  const Path& path_;
  int64_t row_;
  const RowLimits& limits_;
};

}  // namespace bert
