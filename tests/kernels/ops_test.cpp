// Every op but attention and the losses, forward and backward, against the fp64 reference.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "backend/tunable.h"
#include "kernels/limits.h"
#include "tests/support/rig.h"

namespace bert::testing {
namespace {

class Ops : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(Ops);

void record_norm(Rig& rig, const LayerNorm& norm) {
  rig.record("gain gradient", norm.gain.grad);
  if (norm.bias.present()) rig.record("norm bias gradient", norm.bias.grad);
}

void run_embed(Rig& rig, int64_t hidden, double dropout, bool with_bias = true,
               const std::vector<int32_t>& lengths = {1, 37, 5, 40}, bool words_alone = false) {
  const std::vector<int32_t> offsets = offsets_of(lengths);
  const int64_t rows = offsets.back() + 3;
  std::vector<int32_t> tokens, positions, types;
  for (const int32_t length : lengths) {
    for (int32_t position = 0; position < length; ++position) {
      tokens.push_back((position * position + length) % 11);  // many repeats, the padding token among them
      positions.push_back(position);
      types.push_back(position * 3 / length);
    }
  }
  std::vector<int32_t> sorted(tokens.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, {}, [&](int32_t row) { return tokens[row]; });
  tokens.resize(rows, -1);
  positions.resize(rows);
  types.resize(rows);
  Embed op{.tokens = rig.integers(tokens),
           .positions = rig.integers(positions),
           .types = rig.integers(types),
           .offsets = rig.integers(offsets),
           .rows_by_token = rig.integers(sorted),
           .row_keys = rig.keys(rows),
           .max_length = std::ranges::max(lengths),
           .padding_token = 5,
           .word_table = rig.parameter(13, hidden),
           .position_table = rig.parameter(44, hidden),
           .type_table = rig.parameter(3, hidden),
           .norm = rig.norm(rig.blank(rows, hidden)),
           .dropout = Dropout::with_probability(dropout, 0),
           .output = rig.output(rows, hidden)};
  if (!with_bias) op.norm.bias = {};
  if (words_alone) op.position_table = op.type_table = {};
  rig.backend.zero(op.output.grad.row_range(offsets.back(), 3));
  rig.plan_scratch({rows, hidden, hidden, hidden, 40});
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  rig.backend.backward(op);
  rig.record("word gradient", op.word_table.grad);
  record_norm(rig, op.norm);
  if (words_alone) return;
  rig.record("position gradient", op.position_table.grad);
  rig.record("type gradient", op.type_table.grad);
}

TEST_P(Ops, Embed) {
  for (const int64_t hidden : {7, 64, 100, 301, 1024}) {
    for (const double dropout : {0.0, 0.3}) {
      SCOPED_TRACE(fmt::format("hidden {}, dropout {}", hidden, dropout));
      expect_like_reference(GetParam(), [&](Rig& rig) { run_embed(rig, hidden, dropout); });
    }
  }
}

TEST_P(Ops, EmbedWithoutABias) {
  expect_like_reference(GetParam(), [](Rig& rig) { run_embed(rig, 100, 0.3, false); });
}

TEST_P(Ops, EmbedWithOnlyAWordTable) {
  for (const int64_t hidden : {7, 96}) {
    expect_like_reference(GetParam(), [&](Rig& rig) { run_embed(rig, hidden, 0.3, false, {1, 50}, true); });
  }
}

TEST_P(Ops, EmbedAtTheWidestThatAGpuTakes) {
  expect_like_reference(GetParam(), [](Rig& rig) { run_embed(rig, cuda::kMaxHidden, 0.3, true, {3}); });
}

struct LinearShape {
  int64_t rows, inputs, outputs;
};

void run_linear(Rig& rig, LinearShape shape, Activation activation, bool with_bias, Write input_grad) {
  const auto [rows, inputs, outputs] = shape;
  Linear op{.input = rig.input(rows, inputs),
            .weight = rig.parameter(outputs, inputs, 3 / std::sqrt(inputs)),  // reaches the activations' tails
            .bias = with_bias ? rig.parameter(1, outputs) : Parameter{},
            .output = rig.output(rows, outputs),
            .input_grad = input_grad,
            .activation = activation,
            .pre_activation = activation == Activation::none ? Tensor{} : rig.blank(rows, outputs)};
  if (input_grad == Write::accumulate) op.input.grad = rig.output(rows, inputs).grad;
  rig.plan_scratch({rows, inputs, outputs, ceil_div(inputs, 64), 1});
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  if (activation != Activation::none) {
    op.output.value = rig.blank(rows, outputs);
    rig.backend.reactivate(op);
    rig.record("output again", op.output.value);
  }
  rig.backend.backward(op);
  rig.record("input gradient", op.input.grad);
  rig.record("weight gradient", op.weight.grad);
  if (with_bias) rig.record("bias gradient", op.bias.grad);
}

TEST_P(Ops, Linear) {
  using enum Activation;
  for (const LinearShape shape :
       {LinearShape{0, 8, 8}, {3, 1, 5}, {7, 33, 19}, {130, 64, 96}, {65, 17, 300}, {30, 8, 1100}}) {
    SCOPED_TRACE(fmt::format("{} x {} x {}", shape.rows, shape.inputs, shape.outputs));
    expect_like_reference(GetParam(), [&](Rig& rig) { run_linear(rig, shape, none, false, Write::overwrite); });
    for (const Activation activation : {none, gelu_tanh, gelu_erf, tanh, relu}) {
      SCOPED_TRACE(fmt::format("activation {}", static_cast<int>(activation)));
      const Write write = activation == tanh ? Write::overwrite : Write::accumulate;
      // ReLU's slope jumps at 0. Rounding keeps a product's sign, but not that of its sum with a bias.
      const bool with_bias = activation != relu;
      expect_like_reference(GetParam(), [&](Rig& rig) { run_linear(rig, shape, activation, with_bias, write); });
    }
  }
}

TEST_P(Ops, LinearWithoutABias) {
  for (const Activation activation : {Activation::gelu_tanh, Activation::gelu_erf, Activation::tanh}) {
    SCOPED_TRACE(fmt::format("activation {}", static_cast<int>(activation)));
    expect_like_reference(GetParam(), [&](Rig& rig) {
      run_linear(rig, {20, 33, 19}, activation, false, Write::overwrite);
    });
  }
}

// Two dense layers as in a feed-forward block, where the second runs the backward of the first one's GELU and bias.
// With `fused`, a GPU leaves GELU and its slope to cuBLASLt.
void run_feed_forward(Rig& rig, bool with_bias, bool fused) {
  constexpr int64_t kRows = 24;
  const Linear widen{.input = rig.input(kRows, 16),
                     .weight = rig.parameter(32, 16, 0.5),
                     .bias = with_bias ? rig.parameter(1, 32) : Parameter{},
                     .output = {rig.blank(kRows, 32), rig.blank(kRows, 32)},
                     .activation = Activation::gelu_tanh,
                     .pre_activation = rig.blank(kRows, 32),
                     .reader_has_tail = true};
  const Linear shrink{.input = widen.output,
                      .weight = rig.parameter(16, 32),
                      .output = rig.output(kRows, 16),
                      .input_tail = widen.tail()};
  rig.plan_scratch({kRows, 16, 32, 1, 1});
  if (Tunable* gpu = rig.backend.tunable(); gpu != nullptr && fused) {
    const RowCounts rows{kRows, kRows, kRows};
    gpu->use_tactics({.products = {{ProductShape::of(ProductKind::output_with_gelu, widen), rows},
                                   {ProductShape::of(ProductKind::input_grad_with_gelu, shrink), rows}}});
  }
  rig.backend.forward(widen);
  rig.backend.forward(shrink);
  rig.record("output", shrink.output.value);
  rig.backend.backward(shrink);
  rig.backend.backward(widen);
  rig.record("input gradient", widen.input.grad);
  rig.record("weight gradient", widen.weight.grad);
  if (with_bias) rig.record("bias gradient", widen.bias.grad);
}

TEST_P(Ops, LinearWhoseReaderHasItsTail) {
  for (const bool with_bias : {true, false}) {
    for (const bool fused : {false, true}) {
      SCOPED_TRACE(fmt::format("bias {}, fused {}", with_bias, fused));
      expect_like_reference(GetParam(), [&](Rig& rig) { run_feed_forward(rig, with_bias, fused); });
    }
  }
}

void run_add_norm(Rig& rig, int64_t rows, int64_t hidden, bool fused, bool with_biases = true, double deviation = 1) {
  AddNorm op{.input = rig.input(rows, hidden, deviation), .output = rig.output(rows, hidden)};
  // The layers use every option with shared buffers; the MLM head uses none.
  op.norm = rig.norm(fused ? op.input.value : rig.blank(rows, hidden));
  if (fused) {
    op.input_bias = rig.parameter(1, hidden, 1, 2);
    op.dropout = Dropout::with_probability(0.2, 9);
    op.row_keys = rig.keys(rows);
    op.residual = {rig.input(rows, hidden).value, op.output.grad};
  }
  if (!with_biases) op.input_bias = op.norm.bias = {};
  rig.plan_scratch({rows, hidden, hidden, hidden, 1});
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  rig.backend.backward(op);
  rig.record("input gradient", op.input.grad);
  record_norm(rig, op.norm);
  if (!fused) return;
  rig.record("residual gradient", op.residual.grad);
  if (with_biases) rig.record("input bias gradient", op.input_bias.grad);
}

TEST_P(Ops, AddNorm) {
  for (const auto& shape :
       {std::pair{0, 8}, {1, 6}, {33, 17}, {70, 128}, {5, 1030}, {3, int{cuda::kMaxHidden}}, {2100, 24}}) {
    for (const bool fused : {false, true}) {
      SCOPED_TRACE(fmt::format("{} x {}, fused {}", shape.first, shape.second, fused));
      expect_like_reference(GetParam(), [&](Rig& rig) { run_add_norm(rig, shape.first, shape.second, fused); });
    }
  }
}

TEST_P(Ops, AddNormWithoutBiases) {
  for (const bool fused : {false, true}) {
    expect_like_reference(GetParam(), [&](Rig& rig) { run_add_norm(rig, 33, 41, fused, false); });
  }
}

// Beside a variance of 1, the loss of epsilon would pass for rounding. Here the two are alike.
TEST_P(Ops, AddNormAddsEpsilonToTheVariance) {
  expect_like_reference(GetParam(), [](Rig& rig) { run_add_norm(rig, 5, 41, false, true, 3e-3); });
}

struct ResidualNormCase {
  int64_t rows = 33;
  int64_t hidden = 41;
  bool input_bias = false;
  bool norm_bias = false;
  double dropout = 0;
  bool shares_buffers = true;  // wherever the op allows it
  Write stream_grad = Write::accumulate;
  double deviation = 1;
};

ResidualNorm make_residual_norm(Rig& rig, const ResidualNormCase& with) {
  const auto [rows, hidden] = std::pair(with.rows, with.hidden);
  ResidualNorm op{.input = rig.input(rows, hidden, with.deviation),
                  .input_bias = with.input_bias ? rig.parameter(1, hidden, 1, 2) : Parameter{},
                  .dropout = Dropout::with_probability(with.dropout, 9),
                  .row_keys = with.dropout > 0 ? rig.keys(rows) : Tensor{},
                  .residual = rig.input(rows, hidden, with.deviation).value,
                  .stream = rig.output(rows, hidden),
                  .stream_grad = with.stream_grad,
                  .gain = rig.parameter(1, hidden, 0.2, 1),
                  .bias = with.norm_bias ? rig.parameter(1, hidden, 0.2) : Parameter{},
                  .epsilon = 1e-5F,
                  .statistics = rig.blank(DType::f32, rows, 2),
                  .output = rig.output(rows, hidden)};
  if (with.stream_grad == Write::overwrite) op.stream.grad = rig.blank(rows, hidden);
  if (with.shares_buffers) op.stream.value = op.input.value;
  if (with.shares_buffers && with.dropout == 0) op.input.grad = op.stream.grad;
  rig.plan_scratch({rows, hidden, hidden, hidden, 1});
  return op;
}

void run_residual_norm(Rig& rig, const ResidualNorm& op) {
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  rig.backend.backward(op);
  rig.record("stream", op.stream.value);
  rig.record("stream gradient", op.stream.grad);
  rig.record("input gradient", op.input.grad);
  if (op.gain.grad.present()) rig.record("gain gradient", op.gain.grad);
  if (op.bias.grad.present()) rig.record("norm bias gradient", op.bias.grad);
  if (op.input_bias.grad.present()) rig.record("input bias gradient", op.input_bias.grad);
}

void expect_residual_norm_like_reference(const TestDevice& device, const ResidualNormCase& with) {
  SCOPED_TRACE(fmt::format("{} x {}, biases {} and {}, dropout {}, shared {}, accumulating {}", with.rows, with.hidden,
                           with.input_bias, with.norm_bias, with.dropout, with.shares_buffers,
                           with.stream_grad == Write::accumulate));
  expect_like_reference(device, [&](Rig& rig) { run_residual_norm(rig, make_residual_norm(rig, with)); });
}

TEST_P(Ops, ResidualNorm) {
  for (const auto& [rows, hidden] :
       {std::pair{0, 8}, {1, 6}, {33, 17}, {70, 128}, {5, 1030}, {3, int{cuda::kMaxHidden}}, {2100, 24}}) {
    expect_residual_norm_like_reference(GetParam(), {rows, hidden});
    expect_residual_norm_like_reference(GetParam(), {rows, hidden, true, true, 0.2, false});
  }
}

TEST_P(Ops, ResidualNormWithEachSetOfOptions) {
  for (int options = 0; options < 32; ++options) {
    const auto has = [&](int bit) { return (options >> bit & 1) != 0; };
    expect_residual_norm_like_reference(
        GetParam(), {19, 41, has(0), has(1), has(2) ? 0.2 : 0, has(3), has(4) ? Write::accumulate : Write::overwrite});
  }
}

TEST_P(Ops, ResidualNormWithFrozenParameters) {
  for (int frozen = 1; frozen < 8; ++frozen) {
    SCOPED_TRACE(frozen);
    expect_like_reference(GetParam(), [&](Rig& rig) {
      ResidualNorm op = make_residual_norm(rig, {.input_bias = true, .norm_bias = true});
      if ((frozen & 1) != 0) op.gain.grad = {};
      if ((frozen & 2) != 0) op.bias.grad = {};
      if ((frozen & 4) != 0) op.input_bias.grad = {};
      run_residual_norm(rig, op);
    });
  }
}

TEST_P(Ops, ResidualNormAddsEpsilonToTheVariance) {
  expect_residual_norm_like_reference(GetParam(), {.rows = 5, .deviation = 3e-3});
}

// A filler row may be all zeros, so that it has no variance. Its gradients must stay exactly zero.
TEST_P(Ops, ResidualNormLeavesFillerRowsFiniteAndWithoutAGradient) {
  expect_like_reference(GetParam(), [](Rig& rig) {
    const ResidualNorm op = make_residual_norm(rig, {.rows = 7, .dropout = 0.2});
    for (const Tensor& tensor : {op.input.value, op.residual, op.stream.grad, op.output.grad}) {
      rig.backend.zero(tensor.row_range(4, 3));
    }
    run_residual_norm(rig, op);
    for (const Tensor& tensor : {op.output.value, op.stream.grad, op.input.grad}) {
      EXPECT_EQ(download(rig.backend, tensor.row_range(4, 3)), Values(3 * tensor.cols));
    }
  });
}

// Backward relies on this where layers share the buffer of the output.
TEST_P(Ops, ResidualNormWithoutAnInputGivesTheSameBitsAgain) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  for (const ResidualNormCase& with : {ResidualNormCase{70, 96}, {33, 41, true, true, 0.2}}) {
    Rig rig(*backend);
    ResidualNorm op = make_residual_norm(rig, with);
    backend->forward(op);
    const auto state = [&] {
      return std::array{download(*backend, op.stream.value), download(*backend, op.statistics),
                        download(*backend, op.output.value)};
    };
    const auto first = state();
    op.input = {};
    op.output.value = rig.blank(with.rows, with.hidden);
    backend->forward(op);
    EXPECT_EQ(state(), first);
  }
}

TEST_P(Ops, Gate) {
  using enum Activation;
  for (const auto& shape : {std::pair{0, 8}, {3, 1}, {7, 12}, {33, 19}, {70, 72}, {3, 2624}}) {
    for (const Activation activation : {gelu_erf, gelu_tanh, tanh, relu}) {
      SCOPED_TRACE(fmt::format("{} x {}, activation {}", shape.first, shape.second, static_cast<int>(activation)));
      expect_like_reference(GetParam(), [&](Rig& rig) {
        const auto [rows, width] = shape;
        const Gate op{rig.input(rows, 2 * width, 3), activation, rig.output(rows, width)};
        rig.backend.forward(op);
        rig.record("output", op.output.value);
        rig.backend.backward(op);
        rig.record("input gradient", op.input.grad);
      });
    }
  }
}

// With 300 rows, a GPU's threads go round their loop more than once.
TEST_P(Ops, MeanRows) {
  for (const int64_t hidden : {1, 21, 136}) {
    for (const std::vector<int32_t>& lengths : {std::vector<int32_t>{}, {1, 37, 5}, {300, 2}}) {
      for (const int64_t fillers : {0, 3}) {
        SCOPED_TRACE(fmt::format("hidden {}, {} sequences, {} fillers", hidden, lengths.size(), fillers));
        expect_like_reference(GetParam(), [&](Rig& rig) {
          const std::vector<int32_t> offsets = offsets_of(lengths);
          const MeanRows op{rig.input(offsets.back() + fillers, hidden), rig.integers(offsets),
                            rig.output(std::ssize(lengths) + fillers, hidden)};
          rig.backend.forward(op);
          rig.record("output", op.output.value);
          rig.backend.backward(op);
          rig.record("input gradient", op.input.grad);
        });
      }
    }
  }
}

TEST_P(Ops, GatherRows) {
  for (const int64_t hidden : {1, 21, 64, 1100}) {
    for (const std::vector<int32_t>& indices : {std::vector<int32_t>{}, {8, 0, -1, 3, 4, -1}}) {
      expect_like_reference(GetParam(), [&](Rig& rig) {
        const GatherRows op{rig.input(9, hidden), rig.integers(indices), rig.output(std::ssize(indices), hidden)};
        rig.backend.forward(op);
        rig.record("output", op.output.value);
        rig.backend.backward(op);
        rig.record("input gradient", op.input.grad);
      });
    }
  }
}

TEST_P(Ops, Drop) {
  for (const int64_t hidden : {1, 21, 300, 1152}) {
    for (const bool in_place : {false, true}) {
      expect_like_reference(GetParam(), [&](Rig& rig) {
        Drop op{rig.input(5, hidden), rig.keys(5), Dropout::with_probability(0.3, 9), rig.output(5, hidden)};
        if (in_place) op.input = op.output = {op.input.value, op.output.grad};
        rig.plan_scratch({.rows = 5, .hidden = hidden, .heads = 1});
        rig.backend.forward(op);
        rig.record("output", op.output.value);
        rig.backend.backward(op);
        rig.record("input gradient", op.input.grad);
      });
    }
  }
}

}  // namespace
}  // namespace bert::testing
