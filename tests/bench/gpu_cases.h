// The work of one micro-batch and one update, op by op, with the options that the model gives each op.
#pragma once

#include <vector>

#include "tests/bench/gpu_table.h"

namespace bert::bench {

// The defaults are BERT-large's.
struct Sizes {
  int64_t hidden = 1024;
  int64_t head_size = 64;
  int64_t tokens = 16384;
  std::vector<int64_t> lengths = {128, 512};  // attention runs at each, and the other ops at the first
  int64_t vocabulary = 30522;
  int64_t parameters = 336'000'000;
  double dropout = 0.1;
};

void run_cases(const Sizes& sizes, Card& card, Table& table);

}  // namespace bert::bench
