// Ops reach values more than 2^31 elements into a tensor. Only the end of such a tensor is allocated: its address
// lies gigabytes before that, so an offset that wraps lands outside any allocation.
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

class FarOffsets : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(FarOffsets);

constexpr int64_t kHidden = 1024;
constexpr int32_t kFarRows = (1 << 22) + 3;

Tensor after(int64_t rows, const Tensor& tensor) { return tensor.row_range(-rows, rows + tensor.rows); }
Variable after(int64_t rows, const Variable& v) { return {after(rows, v.value), after(rows, v.grad)}; }
Parameter after(int64_t rows, const Parameter& p) {
  return {after(rows, p.master), after(rows, p.working), after(rows, p.grad)};
}

void expect_same_near_and_far(const TestDevice& device, const std::function<Values(Rig&, int32_t skipped)>& body) {
  const std::unique_ptr<Backend> backend = device.open();
  Rig near(*backend);
  Rig far(*backend);
  EXPECT_EQ(body(far, kFarRows), body(near, 0));
}

TEST_P(FarOffsets, GatherRows) {
  expect_same_near_and_far(GetParam(), [](Rig& rig, int32_t skipped) {
    const GatherRows op{after(skipped, rig.input(3, kHidden)), rig.integers({skipped + 2}), rig.output(1, kHidden)};
    rig.backend.forward(op);
    return download(rig.backend, op.output.value);
  });
}

TEST_P(FarOffsets, MeanRows) {
  expect_same_near_and_far(GetParam(), [](Rig& rig, int32_t skipped) {
    const Variable input = rig.input(3, kHidden);
    const MeanRows op{after(skipped, input), rig.integers({skipped, skipped + 3}), rig.output(1, kHidden)};
    rig.backend.forward(op);
    rig.backend.backward(op);
    Values results = download(rig.backend, op.output.value);
    for (const double grad : download(rig.backend, input.grad)) results.push_back(grad);
    return results;
  });
}

TEST_P(FarOffsets, Attention) {
  expect_same_near_and_far(GetParam(), [](Rig& rig, int32_t skipped) {
    const Variable qkv = rig.input(5, 3 * kHidden);
    const int64_t rows = skipped + 5;
    const auto log_sum_exp = rig.backend.allocate(16 * rows * 4);
    const Attention op{.qkv = after(skipped, qkv),
                       .offsets = rig.integers({skipped, skipped + 5}),
                       .sequence_keys = rig.keys(1),
                       .heads = 16,
                       .max_length = 5,
                       .real_rows = rows,
                       .log_sum_exp = {log_sum_exp.get(), DType::f32, 16, rows},
                       .output = after(skipped, rig.output(5, kHidden))};
    rig.plan_scratch({rows, kHidden, kHidden, 16, 5});
    rig.backend.forward(op);
    rig.backend.backward(op);
    return download(rig.backend, qkv.grad);
  });
}

TEST_P(FarOffsets, Embed) {
  expect_same_near_and_far(GetParam(), [](Rig& rig, int32_t skipped) {
    const Parameter words = rig.parameter(2, kHidden);
    const Tensor zero = rig.integers({0});
    const Embed op{.tokens = rig.integers({skipped + 1}),
                   .positions = zero,
                   .types = zero,
                   .offsets = rig.integers({0, 1}),
                   .rows_by_token = zero,
                   .row_keys = rig.keys(1),
                   .max_length = 1,
                   .word_table = after(skipped, words),
                   .position_table = rig.parameter(1, kHidden),
                   .type_table = rig.parameter(1, kHidden),
                   .norm = rig.norm(rig.blank(1, kHidden)),
                   .output = rig.output(1, kHidden)};
    rig.plan_scratch({1, kHidden, kHidden, 16, 1});
    rig.backend.forward(op);
    rig.backend.backward(op);
    return download(rig.backend, words.grad);
  });
}

void expect_same_update_near_and_far(const TestDevice& device, bool is_stable) {
  expect_same_near_and_far(device, [&](Rig& rig, int32_t skipped_rows) {
    const int64_t skipped = skipped_rows * kHidden;
    const Parameter flat = rig.parameter(9, 1);
    const auto table_of = [&](const auto& entry) {
      const Tensor table = rig.blank(DType::f32, 1, sizeof(entry) / 4);
      rig.backend.upload(table, &entry);
      return table;
    };
    rig.backend.update({.flat = after(skipped, flat),
                        .first_moment = after(skipped, rig.filled(DType::f32, 9, 1, Values(9, 1))),
                        .second_moment = after(skipped, rig.filled(DType::f32, 9, 1, Values(9, 1))),
                        .chunks = table_of(UpdateChunk{skipped, 9, 0}),
                        .segments = table_of(UpdateSegment{0, 1, 0.1F, 1}),
                        .chunk_sums = rig.blank(DType::f64, 1, 2),
                        .step_sizes = rig.blank(DType::f32, 1, 1),
                        .grad_norm = rig.blank(DType::f64, 1, 1),
                        .learning_rate = 0.5,
                        .beta1 = 0.5,
                        .beta2 = 0.5,
                        .one_minus_beta1 = 0.5,
                        .one_minus_beta2 = 0.5,
                        .epsilon = 1e-6F,
                        .is_stable = is_stable,
                        .least_second_moment = 1e-12F,
                        .peak_rate = 1});
    return download(rig.backend, flat.working);
  });
}

TEST_P(FarOffsets, Update) {
  for (const bool is_stable : {false, true}) expect_same_update_near_and_far(GetParam(), is_stable);
}

}  // namespace
}  // namespace bert::testing
