// Every op but attention, forward and backward, against the fp64 reference.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "tests/support/rig.h"

namespace bert::testing {
namespace {

class Ops : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(Ops);

void record_norm(Rig& rig, const LayerNorm& norm) {
  rig.record("gain gradient", norm.gain.grad);
  rig.record("norm bias gradient", norm.bias.grad);
}

void run_embed(Rig& rig, int64_t hidden, double dropout) {
  const std::vector<int32_t> lengths = {1, 37, 5, 40};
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
  const Embed op{.tokens = rig.integers(tokens),
                 .positions = rig.integers(positions),
                 .types = rig.integers(types),
                 .offsets = rig.integers(offsets),
                 .rows_by_token = rig.integers(sorted),
                 .row_keys = rig.keys(rows),
                 .max_length = 40,
                 .padding_token = 5,
                 .word_table = rig.parameter(13, hidden),
                 .position_table = rig.parameter(44, hidden),
                 .type_table = rig.parameter(3, hidden),
                 .norm = rig.norm(rig.blank(rows, hidden)),
                 .dropout = Dropout::with_probability(dropout, 0),
                 .output = rig.output(rows, hidden)};
  rig.backend.zero(op.output.grad.row_range(offsets.back(), 3));
  rig.plan_scratch({rows, hidden, hidden, hidden, 40});
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  rig.backend.backward(op);
  rig.record("word gradient", op.word_table.grad);
  rig.record("position gradient", op.position_table.grad);
  rig.record("type gradient", op.type_table.grad);
  record_norm(rig, op.norm);
}

TEST_P(Ops, Embed) {
  for (const int64_t hidden : {7, 64, 100, 301, 1024}) {
    for (const double dropout : {0.0, 0.3}) {
      SCOPED_TRACE(fmt::format("hidden {}, dropout {}", hidden, dropout));
      expect_like_reference(GetParam(), [&](Rig& rig) { run_embed(rig, hidden, dropout); });
    }
  }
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
    for (const Activation activation : {none, gelu_tanh, gelu_erf, tanh}) {
      SCOPED_TRACE(fmt::format("activation {}", static_cast<int>(activation)));
      const Write write = activation == tanh ? Write::overwrite : Write::accumulate;
      expect_like_reference(GetParam(), [&](Rig& rig) { run_linear(rig, shape, activation, true, write); });
    }
  }
}

void run_add_norm(Rig& rig, int64_t rows, int64_t hidden, bool fused) {
  AddNorm op{.input = rig.input(rows, hidden), .output = rig.output(rows, hidden)};
  // The layers use every option with shared buffers; the MLM head uses none.
  op.norm = rig.norm(fused ? op.input.value : rig.blank(rows, hidden));
  if (fused) {
    op.input_bias = rig.parameter(1, hidden, 1, 2);
    op.dropout = Dropout::with_probability(0.2, 9);
    op.row_keys = rig.keys(rows);
    op.residual = {rig.input(rows, hidden).value, op.output.grad};
  }
  rig.plan_scratch({rows, hidden, hidden, hidden, 1});
  rig.backend.forward(op);
  rig.record("output", op.output.value);
  rig.backend.backward(op);
  rig.record("input gradient", op.input.grad);
  record_norm(rig, op.norm);
  if (!fused) return;
  rig.record("residual gradient", op.residual.grad);
  rig.record("input bias gradient", op.input_bias.grad);
}

TEST_P(Ops, AddNorm) {
  for (const auto& shape : {std::pair{0, 8}, {1, 6}, {33, 17}, {70, 128}, {5, 1030}, {3, 4096}, {2100, 24}}) {
    for (const bool fused : {false, true}) {
      SCOPED_TRACE(fmt::format("{} x {}, fused {}", shape.first, shape.second, fused));
      expect_like_reference(GetParam(), [&](Rig& rig) { run_add_norm(rig, shape.first, shape.second, fused); });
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
  for (const int64_t hidden : {1, 21, 300}) {
    expect_like_reference(GetParam(), [&](Rig& rig) {
      const Drop op{rig.input(5, hidden), rig.keys(5), Dropout::with_probability(0.3, 9), rig.output(5, hidden)};
      rig.backend.forward(op);
      rig.record("output", op.output.value);
      rig.backend.backward(op);
      rig.record("input gradient", op.input.grad);
    });
  }
}

TEST_P(Ops, SpanLoss) {
  const std::vector<int32_t> offsets = offsets_of({1, 7, 300, 129});
  std::vector<int32_t> labels(offsets.back() + 3);
  for (const int32_t row : {0, 1, 307, 400}) labels[row] |= SpanLoss::kStart;
  for (const int32_t row : {0, 7, 307, 436}) labels[row] |= SpanLoss::kEnd;
  expect_like_reference(GetParam(), [&](Rig& rig) {
    const SpanLoss op{rig.input(std::ssize(labels), 2, 3), rig.integers(offsets), rig.integers(labels), 0.375,
                      rig.filled(DType::f64, 1, 1, {0.5})};
    rig.plan_scratch({std::ssize(labels), 8, 8, 1, 300});
    rig.backend.forward(op);
    rig.record("loss", op.total);
    rig.record("gradient", op.scores.grad);
  });
}

TEST_P(Ops, SquaredError) {
  expect_like_reference(GetParam(), [&](Rig& rig) {
    Values targets = rig.draw(131);
    targets[4] = targets[130] = NAN;
    const SquaredError op{rig.input(131, 1), rig.filled(DType::f32, 131, 1, targets), 0.375,
                          rig.filled(DType::f64, 1, 1, {0.5})};
    rig.plan_scratch({131, 8, 8, 1, 1});
    rig.backend.forward(op);
    rig.record("loss", op.total);
    rig.record("gradient", op.scores.grad);
  });
}

void run_classify(Rig& rig, int64_t rows, int64_t hidden, int64_t classes, int64_t weight_rows) {
  std::vector<int32_t> labels(rows);
  for (int64_t row = 0; row < rows; ++row) labels[row] = row % 5 == 3 ? -1 : (row + 1) * (classes - 1) % classes;
  const Classify op{.input = rig.input(rows, hidden),
                    .weight = rig.parameter(weight_rows, hidden, 2 / std::sqrt(hidden)),
                    .bias = rig.parameter(1, classes),
                    .labels = rig.integers(labels),
                    .gradient_scale = 0.375,
                    .logits = rig.blank(rows, round_up(classes, Classify::kLogitAlignment)),
                    .totals = rig.filled(DType::f64, 1, 2, {0.5, 1})};
  rig.plan_scratch({rows, hidden, hidden, 1, 1, classes});
  rig.backend.forward(op);
  rig.record("loss", op.totals.view(0, 1, 1));
  rig.record("correct", op.totals.view(1, 1, 1));
  rig.backend.backward(op);
  rig.record("input gradient", op.input.grad);
  rig.record("weight gradient", op.weight.grad);
  rig.record("bias gradient", op.bias.grad);
}

TEST_P(Ops, Classify) {
  for (const LinearShape shape : {LinearShape{0, 8, 5}, {4, 8, 1}, {40, 19, 2}, {23, 32, 37}, {9, 16, 6203}}) {
    SCOPED_TRACE(fmt::format("{} x {} x {}", shape.rows, shape.inputs, shape.outputs));
    for (const int64_t weight_rows : {shape.outputs, round_up(shape.outputs, Classify::kLogitAlignment)}) {
      expect_like_reference(GetParam(),
                            [&](Rig& rig) { run_classify(rig, shape.rows, shape.inputs, shape.outputs, weight_rows); });
    }
  }
}

}  // namespace
}  // namespace bert::testing
