// The random draws of kernels/dropout.h, written in PTX. They give the same bits as philox() in two instructions a
// round, where nvcc makes three from its 64-bit arithmetic.
#pragma once

#include "kernels/cuda/common.cuh"

namespace bert::cuda {

class Draws {
 public:
  BERT_DEVICE explicit Draws(uint64_t stream)
      : key_(static_cast<uint32_t>(stream)), offset_(static_cast<uint32_t>(stream >> 32)) {}

  BERT_DEVICE RandomWords channels(uint32_t group) const { return draw(group, 0); }
  BERT_DEVICE RandomWords attention(uint32_t query_pair, uint32_t key_pair) const { return draw(key_pair, query_pair); }

 private:
  BERT_DEVICE RandomWords draw(uint32_t x, uint32_t y) const {
    y += offset_;
    unrolled<kPhiloxRounds>([&](int round) {
      uint32_t high, low;
      asm("{.reg .b64 product; mul.wide.u32 product, %2, %3; mov.b64 {%0, %1}, product;}"
          : "=r"(low), "=r"(high)
          : "r"(x), "n"(kPhiloxMultiplier));
      // 0x96 is the exclusive or of all three.
      asm("lop3.b32 %0, %1, %2, %3, 0x96;" : "=r"(x) : "r"(high), "r"(key_ + round * kPhiloxKeyStep), "r"(y));
      y = low;
    });
    return {x, y};
  }

  uint32_t key_, offset_;
};

// Dropout of the 8 channels of a row that start at `column`, a multiple of 8.
BERT_DEVICE void drop_group(const Dropout& dropout, uint64_t row_key, int column, Floats<>& values) {
  if (!dropout.active()) return;
  const Draws draws(dropout.row_stream(row_key));
  unrolled<kGroup / 4>([&](int call) {
    const RandomWords words = draws.channels(column / 4 + call);
    unrolled<4>([&](int i) {
      values[4 * call + i] *= dropout.keeps(i < 2 ? words.first : words.second, i % 2) ? dropout.scale : 0.0F;
    });
  });
}

}  // namespace bert::cuda
