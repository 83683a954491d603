// Dropout on vectors. These are the draws that kernels/dropout.h defines, with several calls of Philox at a time.
#if defined(BERT_DROPOUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BERT_DROPOUT_INL_H
#undef BERT_DROPOUT_INL_H
#else
#define BERT_DROPOUT_INL_H
#endif

#include "core/tensor.h"
#include "kernels/cpu/vectors-inl.h"
#include "kernels/dropout.h"

HWY_BEFORE_NAMESPACE();
namespace bert::cpu::HWY_NAMESPACE {

// One Philox call per 64-bit lane, with its word in the low half. The high half holds leftovers that nothing reads.
using Calls = hn::CappedTag<uint64_t, 8>;
using CallVector = hn::Vec<Calls>;
constexpr int64_t kCalls = hn::MaxLanes(Calls());

HWY_INLINE CallVector multiply_low_words(CallVector words, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Calls(), (hn::GetLane(words) & 0xFFFFFFFFU) * factor);
#else
  const hn::Repartition<uint32_t, Calls> halves;
  return hn::MulEven(hn::BitCast(halves, words), hn::Set(halves, factor));
#endif
}

// Each lane gets philox(stream, x + lane, y).
HWY_INLINE void philox_lanes(uint64_t stream, uint64_t x, uint64_t y, CallVector& first, CallVector& second) {
  const Calls d;
  auto key = static_cast<uint32_t>(stream);
  first = hn::Add(hn::Iota(d, 0), hn::Set(d, x));
  second = hn::Set(d, y + (stream >> 32));
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const CallVector product = multiply_low_words(first, kPhiloxMultiplier);
    first = hn::Xor(hn::ShiftRight<32>(product), hn::Xor(second, hn::Set(d, key)));
    second = product;
    key += kPhiloxKeyStep;
  }
}

// Multiplies each value by the dropout's scale or by 0, as its draw decides. `result` may be `values`.
HWY_INLINE void drop(const Dropout& dropout, const uint16_t* draws, const float* values, float* result, int64_t count) {
  const auto threshold = static_cast<int32_t>(dropout.threshold);
  const float scale = dropout.scale;
  for_each_vector(count, [&](auto d, int64_t i) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> integers;
    const hn::Rebind<uint16_t, decltype(d)> narrow;
    const auto dropped = hn::Lt(hn::PromoteTo(integers, hn::LoadU(narrow, draws + i)), hn::Set(integers, threshold));
    const auto factor = hn::IfThenZeroElse(hn::RebindMask(d, dropped), hn::Set(d, scale));
    hn::StoreU(hn::Mul(hn::LoadU(d, values + i), factor), d, result + i);
  });
}

// Dropout on one token's channels, in place.
HWY_INLINE void drop_channels(const Dropout& dropout, uint64_t row_key, float* row, int64_t width) {
  constexpr int64_t kPiece = 256;
  const Calls d;
  const uint64_t stream = dropout.row_stream(row_key);
  for (int64_t start = 0; start < width; start += kPiece) {
    const int64_t count = std::min(kPiece, width - start);
    HWY_ALIGN uint64_t words[kPiece / 4];
    HWY_ALIGN uint16_t draws[kPiece] = {};
    for (int64_t group = 0; group * 4 < count; group += kCalls) {
      CallVector first;
      CallVector second;
      philox_lanes(stream, start / 4 + group, 0, first, second);
      hn::Store(hn::Or(hn::And(first, hn::Set(d, 0xFFFFFFFFU)), hn::ShiftLeft<32>(second)), d, words + group);
      hwy::CopyBytes<kCalls * 8>(words + group, draws + group * 4);
    }
    drop(dropout, draws, row + start, row + start, count);
  }
}

// Fills draws[query - first_query][key - first_key] for whole blocks of 16 queries by 16 keys.
HWY_INLINE void draw_attention(uint64_t stream, int64_t first_query, int64_t queries, int64_t first_key, int64_t keys,
                               uint16_t* draws, int64_t stride) {
  const hn::Rebind<uint16_t, Calls> narrow;
  const auto store = [&](CallVector words, uint16_t* at) HWY_ATTR {
    hn::StoreU(hn::TruncateTo(narrow, words), narrow, at);
    hn::StoreU(hn::TruncateTo(narrow, hn::ShiftRight<16>(words)), narrow, at + 8);
  };
  for (int64_t query = 0; query < queries; ++query) {
    if (query % 16 >= 8) continue;  // drawn together with query - 8
    const uint32_t query_pair = pair_index(first_query + query);
    for (int64_t key_pair = 0; key_pair < round_up(keys, 16) / 2; key_pair += kCalls) {
      CallVector first;
      CallVector second;
      philox_lanes(stream, first_key / 2 + key_pair, query_pair, first, second);
      uint16_t* at = draws + query * stride + key_pair / 8 * 16 + key_pair % 8;
      store(first, at);
      store(second, at + 8 * stride);
    }
  }
}

}  // namespace bert::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
