// The work of one micro-batch and one update, op by op, with the options that the model gives each op.
#pragma once

#include <vector>

#include "tests/bench/gpu_table.h"

namespace bert::bench {

enum class Family { bert, modernbert };

// The defaults are BERT-large's.
struct Sizes {
  static Sizes of_modernbert_base() { return {Family::modernbert, 768, 64, 16384, {1024, 8192}, 50368, 150'000'000}; }

  Family family = Family::bert;
  int64_t hidden = 1024;
  int64_t head_size = 64;
  int64_t tokens = 16384;
  std::vector<int64_t> lengths = {128, 512};  // attention runs at each, and the other ops at the first
  int64_t vocabulary = 30522;
  int64_t parameters = 336'000'000;
  double dropout = 0.1;
  int64_t inner = 0;  // the feed-forward's. 0 means 4 times `hidden` in BERT, and 1.5 times in ModernBERT
};

void run_cases(const Sizes& sizes, Card& card, Table& table);

}  // namespace bert::bench
