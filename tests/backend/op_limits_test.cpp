// Both sides of each limit, with tensors from a dry arena and the traits of devices that need not be here.
#include "backend/op_limits.h"

#include <gmock/gmock.h>

#include <functional>

#include "backend/arena.h"
#include "backend/cpu_backend.h"
#include "backend/gpu_traits.h"

namespace bert::testing {
namespace {

class OpLimit : public ::testing::Test {
 protected:
  static DeviceTraits gpu(int generation = 80, Precision precision = Precision::fp16) {
    return gpu_traits("a card", generation, precision, 0);
  }
  static DeviceTraits with_cudnn(DeviceTraits traits) {
    traits.uses_cudnn = true;
    return traits;
  }
  static void expect_refused(const Op& op, const DeviceTraits& traits, const std::string& pattern) {
    EXPECT_THAT([&] { validate(op, traits); },
                ::testing::Throws<Error>(
                    ::testing::AllOf(::testing::Property(&Error::status, ExitStatus::bad_input),
                                     ::testing::Property(&Error::what, ::testing::ContainsRegex(pattern)))));
  }
  // The op is taken at the size `most`, and refused at the next.
  static void expect_limit(const DeviceTraits& traits, int64_t most, const std::function<Op(int64_t)>& op_of_size,
                           const std::string& pattern) {
    EXPECT_NO_THROW(validate(op_of_size(most), traits)) << pattern;
    expect_refused(op_of_size(most + 1), traits, pattern);
  }
  void expect_gpu_limit(const DeviceTraits& traits, int64_t most, const std::function<Op(int64_t)>& op_of_size,
                        const std::string& pattern) {
    expect_limit(traits, most, op_of_size, pattern);
    EXPECT_NO_THROW(validate(op_of_size(most + 1), cpu)) << pattern;
  }

  Variable variable(int64_t rows, int64_t cols) { return dry.take_variable(DType::f32, rows, cols); }
  Parameter parameter(int64_t rows, int64_t cols) {
    const Variable both = variable(rows, cols);
    return {both.value, both.value, both.grad};
  }
  Attention attention(int64_t heads, int64_t head_size, int64_t sequences = 1, int32_t length = 8) {
    return {.qkv = variable(sequences * length, 3 * heads * head_size),
            .offsets = dry.take(DType::i32, sequences + 1, 1),
            .heads = narrow<int32_t>(heads),
            .max_length = length,
            .output = variable(sequences * length, heads * head_size)};
  }
  Attention rotated(Attention op) {
    op.rotation = dry.take(DType::f32, op.max_length, op.output.value.cols / op.heads);
    return op;
  }

  const DeviceTraits cpu = CpuBackend::default_traits(1, 0);
  Arena dry;
};

TEST_F(OpLimit, OfLayerNormsWidth) {
  expect_gpu_limit(
      gpu(), 4096, [&](int64_t n) { return AddNorm{.input = variable(2, n)}; },
      "^hidden_size is 4097, .* up to 4096. Lower it, or pass device=cpu");
  expect_gpu_limit(
      gpu(), 4096, [&](int64_t n) { return ResidualNorm{.output = variable(2, n)}; },
      "^hidden_size is 4097, .* up to 4096. Lower it, or pass device=cpu");
  expect_gpu_limit(
      gpu(), 4096, [&](int64_t n) { return Embed{.output = variable(2, n)}; },
      "hidden_size.*embedding_size.* is 4097, .* up to 4096");
}

TEST_F(OpLimit, OfAHeadDependsOnTheCard) {
  for (const auto& [generation, most] : {std::pair{61, 167}, {70, 256}, {75, 223}, {80, 256}, {86, 256}, {90, 256}}) {
    expect_gpu_limit(
        gpu(generation), most, [&](int64_t n) { return attention(2, n); },
        fmt::format("has {} channels, .* up to {}. Raise num_attention_heads", most + 1, most));
  }
}

TEST_F(OpLimit, HeadsMustDivideTheWidth) {
  for (const int32_t heads : {0, 3}) {
    Attention op = attention(2, 4);
    op.heads = heads;
    for (const DeviceTraits& traits : {cpu, gpu()}) expect_refused(op, traits, "does not divide");
  }
}

TEST_F(OpLimit, ARotatedHeadHasAnEvenSize) {
  for (const DeviceTraits& traits : {cpu, gpu()}) {
    EXPECT_NO_THROW(validate(attention(2, 5), traits));
    EXPECT_NO_THROW(validate(rotated(attention(2, 6)), traits));
    expect_refused(rotated(attention(2, 5)), traits, "has 5 channels, and rotary positions need an even number");
  }
}

TEST_F(OpLimit, OfAttentionsGrid) {
  // Each sequence counts as 128 tiles for each of 64 heads.
  expect_gpu_limit(
      gpu(), 1 << 17, [&](int64_t n) { return attention(64, 8, n, 508); },
      "in 131073 sequences, .* up to 1073741824. Lower micro_batch_size or micro_batch_tokens");
}

TEST_F(OpLimit, OfAttentionsGridIgnoresTheLongestSequence) {
  Attention op = attention(28, 64, 1 << 19, 2);
  op.max_length = 8192;
  EXPECT_NO_THROW(validate(op, gpu()));
}

TEST_F(OpLimit, OfADenseLayersWidth) {
  constexpr int64_t kMost = 65535 * 64;
  const std::string too_wide = "is 4194241, .* up to 4194240";
  expect_gpu_limit(
      gpu(), kMost, [&](int64_t n) { return Linear{.weight = parameter(n, 8)}; }, too_wide);
  expect_gpu_limit(
      gpu(), kMost, [&](int64_t n) { return Linear{.weight = parameter(8, n)}; }, too_wide);
  expect_gpu_limit(
      gpu(), kMost, [&](int64_t n) { return Classify{.weight = parameter(8, n)}; }, too_wide);
  expect_gpu_limit(
      gpu(), kMost, [&](int64_t n) { return Classify{.weight = parameter(n, 8)}; }, "classes .vocab_size.*" + too_wide);
}

TEST_F(OpLimit, OfRowsHoldsOnEveryDevice) {
  const std::function<Op(int64_t)> ops[] = {[&](int64_t n) { return Embed{.output = variable(n, 8)}; },
                                            [&](int64_t n) { return Linear{.input = variable(n, 8)}; },
                                            [&](int64_t n) { return attention(1, 8, 1, narrow<int32_t>(n)); },
                                            [&](int64_t n) { return ResidualNorm{.output = variable(n, 8)}; },
                                            [&](int64_t n) { return Gate{.input = variable(n, 8)}; },
                                            [&](int64_t n) { return MeanRows{.input = variable(n, 8)}; },
                                            [&](int64_t n) { return AddNorm{.input = variable(n, 8)}; },
                                            [&](int64_t n) { return GatherRows{.input = variable(n, 8)}; },
                                            [&](int64_t n) { return GatherRows{.output = variable(n, 8)}; },
                                            [&](int64_t n) { return Classify{.input = variable(n, 8)}; },
                                            [&](int64_t n) { return Drop{.input = variable(n, 8)}; },
                                            [&](int64_t n) { return SpanLoss{.scores = variable(n, 2)}; },
                                            [&](int64_t n) { return SquaredError{.scores = variable(n, 1)}; },
                                            [&](int64_t n) { return SigmoidLoss{.scores = variable(n, 3)}; }};
  for (const DeviceTraits& traits : {cpu, gpu()}) {
    for (const auto& op : ops) {
      expect_limit(traits, 1 << 30, op, "1073741825 tokens, .* Lower micro_batch_size or micro_batch_tokens");
    }
    expect_limit(
        traits, 1 << 30, [&](int64_t n) { return Embed{.word_table = parameter(n, 8)}; }, "^vocab_size is");
    expect_limit(
        traits, 1 << 30, [&](int64_t n) { return Embed{.position_table = parameter(n, 8)}; }, "^max_position");
    expect_limit(
        traits, 1 << 30, [&](int64_t n) { return Embed{.type_table = parameter(n, 8)}; }, "^type_vocab_size");
  }
}

TEST_F(OpLimit, OfCudnnHoldsOnlyWhereItIsUsed) {
  const auto expect_refused_by_cudnn = [](const Op& op, const DeviceTraits& traits, const char* pattern) {
    EXPECT_NO_THROW(validate(op, traits)) << pattern;
    expect_refused(op, with_cudnn(traits), pattern + std::string(".*attention=fused"));
  };
  EXPECT_NO_THROW(validate(attention(2, 128), with_cudnn(gpu(80))));
  EXPECT_NO_THROW(validate(attention(2, 256), with_cudnn(gpu(90))));
  EXPECT_NO_THROW(validate(attention(65535, 8), with_cudnn(gpu())));
  expect_refused_by_cudnn(attention(2, 136), gpu(80), "136 channels, .* up to 128");
  expect_refused_by_cudnn(attention(2, 20), gpu(), "20 channels, .* multiples of 8");
  expect_refused_by_cudnn(attention(65536, 8), gpu(), "num_attention_heads is 65536");
  expect_refused_by_cudnn(attention(2, 64), gpu(75), "needs sm_80");
  expect_refused_by_cudnn(attention(2, 64), gpu(80, Precision::tf32), "16 bits only");
  expect_refused_by_cudnn(rotated(attention(2, 64)), gpu(), "has rotary positions");
  Attention local = attention(2, 64);
  local.reach = 6;
  expect_refused_by_cudnn(local, gpu(), "has a sliding window");
}

TEST_F(OpLimit, OfCudnnIsKnownBeforeThereIsAnOp) {
  const auto refusal = [](const char* text) { return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text)); };
  EXPECT_NO_THROW(require_cudnn_can_serve({}, gpu()));
  EXPECT_THAT([] { require_cudnn_can_serve({.has_window = true}, gpu()); }, refusal("a sliding window"));
  EXPECT_THAT([] { require_cudnn_can_serve({.is_rotated = true}, gpu()); }, refusal("rotary positions"));
}

}  // namespace
}  // namespace bert::testing
