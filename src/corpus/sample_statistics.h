// Counts the lengths, masks and labels of samples, for bert_data inspect to print.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "data/samples.h"

namespace bert {

class Histogram {
 public:
  void add(int64_t length) { ++counts_[length]; }
  // The mean and range, and then a line for each power of two.
  std::string render() const;

 private:
  std::unordered_map<int64_t, int64_t> counts_;
};

class SampleStatistics {
 public:
  void add(Sample sample);
  // Without a [MASK] id, the commonest replacement is taken for it.
  std::string render(std::optional<int32_t> mask_id, bool has_labels) const;

 private:
  Histogram lengths_;
  int64_t samples_ = 0;
  int64_t tokens_ = 0;
  int64_t masked_ = 0;
  int64_t kept_ = 0;
  int64_t negatives_ = 0;
  std::unordered_map<int32_t, int64_t> replacements_;
};

}  // namespace bert
