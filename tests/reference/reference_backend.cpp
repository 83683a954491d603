#include "tests/reference/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <numbers>
#include <numeric>
#include <vector>

namespace bert::testing {
namespace {

using Row = std::vector<double>;

// Calls body(pointer to the value).
template <class Body>
auto with_value(const Tensor& tensor, int64_t row, int64_t col, const Body& body) {
  switch (tensor.dtype) {
    case DType::f64:
      return body(tensor.row<double>(row) + col);
    case DType::f32:
      return body(tensor.row<float>(row) + col);
    case DType::f16:
    case DType::bf16:
    case DType::i32:
    case DType::u64:
    case DType::u8:
      break;
  }
  std::abort();
}
double get(const Tensor& tensor, int64_t row, int64_t col) {
  return with_value(tensor, row, col, [](const auto* at) -> double { return *at; });
}
void set(const Tensor& tensor, int64_t row, int64_t col, double value) {
  with_value(tensor, row, col, [value]<class T>(T* at) { *at = static_cast<T>(value); });
}
// A frozen parameter has no gradient to add to.
void add(const Tensor& tensor, int64_t row, int64_t col, double value) {
  if (tensor.present()) set(tensor, row, col, get(tensor, row, col) + value);
}
Row get_row(const Tensor& tensor, int64_t row) {
  Row values(tensor.cols);
  for (int64_t col = 0; col < tensor.cols; ++col) values[col] = get(tensor, row, col);
  return values;
}
void set_row(const Tensor& tensor, int64_t row, const Row& values) {
  for (int64_t col = 0; col < std::ssize(values); ++col) set(tensor, row, col, values[col]);
}
void add_row(const Tensor& tensor, int64_t row, const Row& values) {
  for (int64_t col = 0; col < std::ssize(values); ++col) add(tensor, row, col, values[col]);
}
Row plus(Row a, const Row& b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}
double dot(const Row& a, const Row& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }
int32_t index_at(const Tensor& tensor, int64_t row) { return tensor.as<int32_t>()[row]; }

double keep_factor(const Dropout& dropout, RandomWords words, bool second_word, bool high_half) {
  const uint32_t draw = (second_word ? words.second : words.first) >> (high_half ? 16 : 0) & 0xFFFF;
  return draw < dropout.threshold ? 0 : dropout.scale;
}

Row dropped(Row values, const Dropout& dropout, const Tensor& row_keys, int64_t row) {
  for (uint32_t i = 0; dropout.active() && i < values.size(); ++i) {
    const RandomWords words = channel_draws(dropout.row_stream(row_keys.as<uint64_t>()[row]), i / 4);
    values[i] *= keep_factor(dropout, words, i % 4 >= 2, i % 2 == 1);
  }
  return values;
}

Row normalize(const LayerNorm& norm, int64_t row, Row x) {
  const auto width = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / width;
  for (double& value : x) value -= mean;
  const double inverse_std = 1 / std::sqrt(dot(x, x) / width + norm.epsilon);
  set(norm.inverse_std, row, 0, inverse_std);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    set(norm.normalized, row, i, x[i] * inverse_std);
    x[i] = x[i] * inverse_std * get(norm.gain.working, 0, i);
  }
  return norm.bias.present() ? plus(x, get_row(norm.bias.working, 0)) : x;
}

Row normalize_backward(const LayerNorm& norm, int64_t row, Row grad) {
  const Row x = get_row(norm.normalized, row);
  const auto width = static_cast<double>(x.size());
  if (norm.bias.present()) add_row(norm.bias.grad, 0, grad);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    add(norm.gain.grad, 0, i, grad[i] * x[i]);
    grad[i] *= get(norm.gain.working, 0, i);
  }
  const double mean = std::accumulate(grad.begin(), grad.end(), 0.0) / width;
  const double slope = dot(grad, x) / width;
  for (size_t i = 0; i < x.size(); ++i) grad[i] = (grad[i] - mean - slope * x[i]) * get(norm.inverse_std, row, 0);
  return grad;
}

double activate(Activation kind, double x) {
  switch (kind) {
    case Activation::none:
      return x;
    case Activation::gelu_tanh:
      return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::gelu_erf:
      return 0.5 * x * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::tanh:
      return std::tanh(x);
    case Activation::relu:
      return std::max(x, 0.0);
  }
  std::abort();
}

double slope_of(Activation kind, double x) {
  if (kind == Activation::relu) return x > 0 ? 1 : 0;  // at the kink, as in PyTorch
  return (activate(kind, x + 1e-5) - activate(kind, x - 1e-5)) / 2e-5;
}

Row project(const Tensor& input, int64_t row, const Parameter& weight, const Parameter& bias) {
  const Row x = get_row(input, row);
  Row y = bias.present() ? get_row(bias.working, 0) : Row(weight.working.rows);
  for (int64_t out = 0; out < std::ssize(y); ++out) y[out] += dot(x, get_row(weight.working, out));
  return y;
}

void project_backward(const Variable& input, int64_t row, const Parameter& weight, const Parameter& bias,
                      const Row& grad, Write write) {
  Row input_grad = write == Write::accumulate ? get_row(input.grad, row) : Row(input.grad.cols);
  for (int64_t out = 0; out < weight.working.rows; ++out) {
    if (bias.present()) add(bias.grad, 0, out, grad[out]);
    for (int64_t in = 0; in < weight.working.cols; ++in) {
      input_grad[in] += grad[out] * get(weight.working, out, in);
      add(weight.grad, out, in, grad[out] * get(input.value, row, in));
    }
  }
  set_row(input.grad, row, input_grad);
}

// Returns the log of the sum of exponentials.
double softmax(Row& values) {
  const double top = std::ranges::max(values);
  double sum = 0;
  for (double& value : values) sum += value = std::exp(value - top);
  for (double& value : values) value /= sum;
  return top + std::log(sum);
}

void clear(const Tensor& tensor) { std::fill_n(tensor.as<char>(), tensor.bytes(), 0); }

void run_forward(const Embed& op) {
  clear(op.output.value);
  for (int64_t row = 0; row < op.rows_by_token.rows; ++row) {
    Row sum = get_row(op.word_table.working, index_at(op.tokens, row));
    if (op.position_table.present()) sum = plus(sum, get_row(op.position_table.working, index_at(op.positions, row)));
    if (op.type_table.present()) sum = plus(sum, get_row(op.type_table.working, index_at(op.types, row)));
    set_row(op.output.value, row, dropped(normalize(op.norm, row, sum), op.dropout, op.row_keys, row));
  }
}

void run_backward(const Embed& op) {
  for (int64_t row = 0; row < op.rows_by_token.rows; ++row) {
    const Row grad =
        normalize_backward(op.norm, row, dropped(get_row(op.output.grad, row), op.dropout, op.row_keys, row));
    if (index_at(op.tokens, row) != op.padding_token) add_row(op.word_table.grad, index_at(op.tokens, row), grad);
    const int32_t position = index_at(op.positions, row);
    if (position != Embed::kUncounted) add_row(op.position_table.grad, position, grad);
    add_row(op.type_table.grad, index_at(op.types, row), grad);
  }
}

void run_activation(const Linear& op) {
  for (int64_t i = 0; i < op.output.value.size(); ++i) {
    set(op.output.value, 0, i, activate(op.activation, get(op.pre_activation, 0, i)));
  }
}

void run_forward(const Linear& op) {
  const bool plain = op.activation == Activation::none;
  for (int64_t row = 0; row < op.input.value.rows; ++row) {
    set_row(plain ? op.output.value : op.pre_activation, row, project(op.input.value, row, op.weight, op.bias));
  }
  if (!plain) run_activation(op);
}

void run_backward(const LinearTail& tail, const Tensor& grad) {
  for (int64_t row = 0; row < grad.rows; ++row) {
    for (int64_t i = 0; i < grad.cols; ++i) {
      if (tail.activation != Activation::none) {
        const double x = get(tail.pre_activation, row, i);
        set(grad, row, i, get(grad, row, i) * slope_of(tail.activation, x));
      }
      if (tail.bias_grad.present()) add(tail.bias_grad, 0, i, get(grad, row, i));
    }
  }
}

void run_backward(const Linear& op) {
  if (!op.reader_has_tail) run_backward(op.tail(), op.output.grad);
  for (int64_t row = 0; row < op.input.value.rows; ++row) {
    project_backward(op.input, row, op.weight, {}, get_row(op.output.grad, row), op.input_grad);
  }
  run_backward(op.input_tail, op.input.grad);
}

// Turns a head's Q or K by a position's angles. A `sign` of -1 turns it back.
Row rotated(const Attention& op, int64_t position, Row x, double sign = 1) {
  const int64_t half = std::ssize(x) / 2;
  for (int64_t j = 0; op.rotation.present() && j < half; ++j) {
    const std::complex turn(get(op.rotation, position, j), sign * get(op.rotation, position, half + j));
    const std::complex turned = std::complex(x[j], x[half + j]) * turn;
    x[j] = turned.real();
    x[half + j] = turned.imag();
  }
  return x;
}

Row times(double factor, Row x) {
  for (double& value : x) value *= factor;
  return x;
}

// One head of one sequence. `part` picks Q, K or V.
struct Head {
  Row read(const Tensor& tensor, int64_t position, int part = 0) const {
    Row values(size);
    for (int64_t i = 0; i < size; ++i) values[i] = get(tensor, first_row + position, part * hidden + column + i);
    return values;
  }
  void add_to(const Tensor& tensor, int64_t position, int part, const Row& values) const {
    for (int64_t i = 0; i < size; ++i) add(tensor, first_row + position, part * hidden + column + i, values[i]);
  }

  int64_t first_row, column, size, hidden;
  double scale;
  std::vector<Row> queries, keys, values;  // by position, and rotated
};

// One query, with its softmax weights and dropout factors for the keys from `first_key` on.
struct Query {
  int64_t position, first_key;
  Row weights, factors;
};

template <class Body>
void for_each_query(const Attention& op, const Body& body) {
  const int64_t hidden = op.output.value.cols;
  const int64_t size = hidden / op.heads;
  for (int64_t task = 0; task < (op.offsets.rows - 1) * op.heads; ++task) {
    const int64_t sequence = task / op.heads;
    Head head{index_at(op.offsets, sequence), task % op.heads * size, size, hidden, 1 / std::sqrt(size)};
    const int64_t length = index_at(op.offsets, sequence + 1) - head.first_row;
    for (int64_t position = 0; position < length; ++position) {
      head.queries.push_back(rotated(op, position, head.read(op.qkv.value, position, 0)));
      head.keys.push_back(rotated(op, position, head.read(op.qkv.value, position, 1)));
      head.values.push_back(head.read(op.qkv.value, position, 2));
    }
    const uint64_t stream = op.dropout.head_stream(op.sequence_keys.as<uint64_t>()[sequence], task % op.heads);
    for (int64_t q = 0; q < length; ++q) {
      Query query{q, std::max<int64_t>(0, q - op.reach)};
      for (int64_t k = query.first_key; k < length && k <= q + op.reach; ++k) {
        query.weights.push_back(head.scale * dot(head.queries[q], head.keys[k]));
        const RandomWords words = attention_draws(stream, pair_index(q), pair_index(k));
        query.factors.push_back(keep_factor(op.dropout, words, q % 16 >= 8, k % 16 >= 8));
      }
      softmax(query.weights);
      body(head, query);
    }
  }
}

void run_forward(const Attention& op) {
  clear(op.output.value);
  for_each_query(op, [&](const Head& head, const Query& q) {
    for (int64_t i = 0; i < std::ssize(q.weights); ++i) {
      head.add_to(op.output.value, q.position, 0, times(q.weights[i] * q.factors[i], head.values[q.first_key + i]));
    }
  });
}

void run_backward(const Attention& op) {
  clear(op.qkv.grad);
  for_each_query(op, [&](const Head& head, const Query& q) {
    const Row grad = head.read(op.output.grad, q.position);
    const double mean = dot(head.read(op.output.value, q.position), grad);  // of the weights' gradients, by the weights
    for (int64_t i = 0; i < std::ssize(q.weights); ++i) {
      const int64_t k = q.first_key + i;
      const double score_grad = head.scale * q.weights[i] * (q.factors[i] * dot(grad, head.values[k]) - mean);
      head.add_to(op.qkv.grad, q.position, 0, rotated(op, q.position, times(score_grad, head.keys[k]), -1));
      head.add_to(op.qkv.grad, k, 1, rotated(op, k, times(score_grad, head.queries[q.position]), -1));
      head.add_to(op.qkv.grad, k, 2, times(q.weights[i] * q.factors[i], grad));
    }
  });
  run_backward(LinearTail{op.qkv_bias_grad}, op.qkv.grad);
}

void run_forward(const AddNorm& op) {
  for (int64_t row = 0; row < op.input.value.rows; ++row) {
    Row x = get_row(op.input.value, row);
    if (op.input_bias.present()) x = plus(x, get_row(op.input_bias.working, 0));
    x = dropped(x, op.dropout, op.row_keys, row);
    if (op.residual.value.present()) x = plus(x, get_row(op.residual.value, row));
    set_row(op.output.value, row, normalize(op.norm, row, x));
  }
}

void run_backward(const AddNorm& op) {
  for (int64_t row = 0; row < op.input.value.rows; ++row) {
    Row grad = normalize_backward(op.norm, row, get_row(op.output.grad, row));
    if (op.residual.value.present()) set_row(op.residual.grad, row, grad);
    grad = dropped(grad, op.dropout, op.row_keys, row);
    set_row(op.input.grad, row, grad);
    if (op.input_bias.present()) add_row(op.input_bias.grad, 0, grad);
  }
}

// Normalizes one row of the stream, and calls body(norm, output) while that norm's saved values exist.
template <class Body>
void with_stream_norm(const ResidualNorm& op, int64_t row, const Body& body) {
  Row normalized(op.stream.value.cols);
  double inverse_std = 0;
  const LayerNorm norm{op.gain,
                       op.bias,
                       op.epsilon,
                       {normalized.data(), DType::f64, 1, std::ssize(normalized)},
                       {&inverse_std, DType::f64, 1, 1}};
  body(norm, normalize(norm, 0, get_row(op.stream.value, row)));
}

void run_forward(const ResidualNorm& op) {
  for (int64_t row = 0; row < op.stream.value.rows; ++row) {
    if (op.input.value.present()) {
      Row x = get_row(op.input.value, row);
      if (op.input_bias.present()) x = plus(x, get_row(op.input_bias.working, 0));
      set_row(op.stream.value, row, plus(dropped(x, op.dropout, op.row_keys, row), get_row(op.residual, row)));
    }
    with_stream_norm(op, row, [&](const LayerNorm&, const Row& output) { set_row(op.output.value, row, output); });
  }
}

void run_backward(const ResidualNorm& op) {
  for (int64_t row = 0; row < op.stream.value.rows; ++row) {
    with_stream_norm(op, row, [&](const LayerNorm& norm, const Row&) {
      Row grad = normalize_backward(norm, 0, get_row(op.output.grad, row));
      if (op.stream_grad == Write::accumulate) grad = plus(grad, get_row(op.stream.grad, row));
      set_row(op.stream.grad, row, grad);
      grad = dropped(grad, op.dropout, op.row_keys, row);
      set_row(op.input.grad, row, grad);
      add_row(op.input_bias.grad, 0, grad);
    });
  }
}

void run_forward(const Gate& op) {
  const int64_t width = op.output.value.cols;
  for (int64_t row = 0; row < op.output.value.rows; ++row) {
    const Row x = get_row(op.input.value, row);
    for (int64_t i = 0; i < width; ++i) set(op.output.value, row, i, activate(op.activation, x[i]) * x[width + i]);
  }
}

void run_backward(const Gate& op) {
  const int64_t width = op.output.value.cols;
  for (int64_t row = 0; row < op.output.value.rows; ++row) {
    const Row x = get_row(op.input.value, row);
    for (int64_t i = 0; i < width; ++i) {
      const double grad = get(op.output.grad, row, i);
      set(op.input.grad, row, i, grad * slope_of(op.activation, x[i]) * x[width + i]);
      set(op.input.grad, row, width + i, grad * activate(op.activation, x[i]));
    }
  }
}

// Calls body(sequence, row, the row's share of the mean).
template <class Body>
void for_each_averaged(const MeanRows& op, const Body& body) {
  for (int64_t sequence = 0; sequence + 1 < op.offsets.rows; ++sequence) {
    const int32_t first = index_at(op.offsets, sequence);
    const int32_t end = index_at(op.offsets, sequence + 1);
    for (int32_t row = first; row < end; ++row) body(sequence, row, 1.0 / (end - first));
  }
}

void run_forward(const MeanRows& op) {
  clear(op.output.value);
  for_each_averaged(op, [&](int64_t sequence, int64_t row, double share) {
    add_row(op.output.value, sequence, times(share, get_row(op.input.value, row)));
  });
}

void run_backward(const MeanRows& op) {
  clear(op.input.grad);
  for_each_averaged(op, [&](int64_t sequence, int64_t row, double share) {
    set_row(op.input.grad, row, times(share, get_row(op.output.grad, sequence)));
  });
}

void run_forward(const GatherRows& op) {
  clear(op.output.value);
  for (int64_t row = 0; row < op.indices.rows; ++row) {
    if (index_at(op.indices, row) >= 0)
      set_row(op.output.value, row, get_row(op.input.value, index_at(op.indices, row)));
  }
}

void run_backward(const GatherRows& op) {
  clear(op.input.grad);
  for (int64_t row = 0; row < op.indices.rows; ++row) {
    if (index_at(op.indices, row) >= 0) set_row(op.input.grad, index_at(op.indices, row), get_row(op.output.grad, row));
  }
}

Parameter weights_of_classes(const Classify& op) {
  const int64_t classes = op.class_count();
  return {op.weight.master.first_rows(classes), op.weight.working.first_rows(classes),
          op.weight.grad.first_rows(classes)};
}

void run_forward(const Classify& op) {
  clear(op.logits);
  for (int64_t row = 0; row < op.labels.rows; ++row) {
    const int32_t label = index_at(op.labels, row);
    if (label < 0) continue;
    Row values = project(op.input.value, row, weights_of_classes(op), op.bias);
    const double chosen = values[label];
    add(op.totals, 0, 1, std::ranges::max_element(values) - values.begin() == label ? 1 : 0);
    add(op.totals, 0, 0, softmax(values) - chosen);
    values[label] -= 1;
    for (double& value : values) value *= op.gradient_scale;
    set_row(op.logits, row, values);
  }
}

void run_backward(const Classify& op) {
  for (int64_t row = 0; row < op.labels.rows; ++row) {
    project_backward(op.input, row, weights_of_classes(op), op.bias, get_row(op.logits, row), Write::overwrite);
  }
}

void run_forward(const Drop& op) {
  for (int64_t row = 0; row < op.row_keys.rows; ++row) {
    set_row(op.output.value, row, dropped(get_row(op.input.value, row), op.dropout, op.row_keys, row));
  }
}

void run_backward(const Drop& op) {
  for (int64_t row = 0; row < op.row_keys.rows; ++row) {
    set_row(op.input.grad, row, dropped(get_row(op.output.grad, row), op.dropout, op.row_keys, row));
  }
}

void run_forward(const SpanLoss& op) {
  clear(op.scores.grad);
  for (int64_t task = 0; task < 2 * (op.offsets.rows - 1); ++task) {
    const int64_t first = index_at(op.offsets, task / 2);
    const int64_t side = task % 2;
    Row values;
    int64_t chosen = 0;
    for (int64_t row = first; row < index_at(op.offsets, task / 2 + 1); ++row) {
      values.push_back(get(op.scores.value, row, side));
      if ((index_at(op.labels, row) & (side == 0 ? SpanLoss::kStart : SpanLoss::kEnd)) != 0) chosen = row;
    }
    add(op.total, 0, 0, (softmax(values) - get(op.scores.value, chosen, side)) / 2);
    values[chosen - first] -= 1;
    for (int64_t i = 0; i < std::ssize(values); ++i)
      set(op.scores.grad, first + i, side, values[i] * op.gradient_scale / 2);
  }
}

void run_forward(const SquaredError& op) {
  clear(op.scores.grad);
  for (int64_t row = 0; row < op.targets.rows; ++row) {
    if (std::isnan(get(op.targets, row, 0))) continue;
    const double error = get(op.scores.value, row, 0) - get(op.targets, row, 0);
    add(op.total, 0, 0, error * error);
    set(op.scores.grad, row, 0, 2 * error * op.gradient_scale);
  }
}

// A sigmoid is a softmax over the score and 0.
void run_forward(const SigmoidLoss& op) {
  clear(op.scores.grad);
  const auto labels = static_cast<double>(op.targets.cols);
  for (int64_t row = 0; row < op.targets.rows; ++row) {
    if (std::isnan(get(op.targets, row, 0))) continue;
    double right = 1;
    for (int64_t label = 0; label < op.targets.cols; ++label) {
      const double score = get(op.scores.value, row, label);
      const double target = get(op.targets, row, label);
      std::vector<double> sides = {score, 0};
      add(op.totals, 0, 0, (softmax(sides) - target * score) / labels);
      set(op.scores.grad, row, label, (sides[0] - target) / labels * op.gradient_scale);
      if ((score > 0) != (target == 1)) right = 0;
    }
    add(op.totals, 0, 1, right);
  }
}

void run_backward(const SpanLoss& /*op*/) {}
void run_backward(const SquaredError& /*op*/) {}
void run_backward(const SigmoidLoss& /*op*/) {}

FrozenBefore frozen_before(const Update& op, const UpdateSegment& segment) {
  return op.chunks.as<UpdateChunk>()[segment.first_chunk].frozen;
}

// The indices of one segment in the flat weights.
std::vector<int64_t> elements_of(const Update& op, const UpdateSegment& segment) {
  const UpdateChunk* first = op.chunks.as<UpdateChunk>() + segment.first_chunk;
  const UpdateChunk* last = first + segment.chunk_count - 1;
  std::vector<int64_t> indices(last->offset + last->size - first->offset);
  std::iota(indices.begin(), indices.end(), first->offset);
  return indices;
}

}  // namespace

std::shared_ptr<void> ReferenceBackend::allocate(int64_t bytes) {
  return {std::aligned_alloc(256, round_up(bytes + 1, 256)), std::free};
}
void ReferenceBackend::upload(const Tensor& destination, const void* source) {
  std::copy_n(static_cast<const char*>(source), destination.bytes(), destination.as<char>());
}
void ReferenceBackend::download(void* destination, const Tensor& source) {
  std::copy_n(source.as<char>(), source.bytes(), static_cast<char*>(destination));
}
void ReferenceBackend::zero(const Tensor& tensor) { clear(tensor); }
void ReferenceBackend::forward(const Op& op) {
  std::visit([](const auto& concrete) { run_forward(concrete); }, op);
}
void ReferenceBackend::backward(const Op& op) {
  std::visit([](const auto& concrete) { run_backward(concrete); }, op);
}
void ReferenceBackend::reactivate(const Linear& op) { run_activation(op); }
void ReferenceBackend::refresh_weights(const Parameter& flat) {
  for (int64_t i = 0; i < flat.master.size(); ++i) set(flat.working, 0, i, get(flat.master, 0, i));
}

void ReferenceBackend::update(const Update& op) {
  const std::vector segments(op.segments.as<UpdateSegment>(), op.segments.as<UpdateSegment>() + op.segments.rows);
  double squares = 0;
  for (const UpdateSegment& segment : segments) {
    for (const int64_t i : elements_of(op, segment)) {
      squares += std::pow(get(op.flat.grad, i - frozen_before(op, segment).gradients, 0) / op.loss_scale, 2);
    }
  }
  const double norm = *op.grad_norm.as<double>() = std::sqrt(squares);
  if (!std::isfinite(norm)) return;
  const double divisor = op.loss_scale * (op.max_grad_norm > 0 ? std::max(1.0, norm / op.max_grad_norm) : 1.0);
  for (const UpdateSegment& segment : segments) {
    Row weights;
    Row direction;
    double relative_squares = 0;
    const double stable_decay = op.peak_rate > 0 ? double{segment.weight_decay} / op.peak_rate : 0;
    const std::vector<int64_t> indices = elements_of(op, segment);
    const FrozenBefore frozen = frozen_before(op, segment);
    for (const int64_t i : indices) {
      const int64_t moment = i - frozen.moments;
      const double grad = get(op.flat.grad, i - frozen.gradients, 0) / divisor;
      const double m = op.beta1 * get(op.first_moment, moment, 0) + op.one_minus_beta1 * grad;
      const double v = op.beta2 * get(op.second_moment, moment, 0) + op.one_minus_beta2 * grad * grad;
      set(op.first_moment, moment, 0, m);
      set(op.second_moment, moment, 0, v);
      weights.push_back(get(op.flat.master, i, 0));
      direction.push_back(m * op.first_correction / (std::sqrt(v * op.second_correction) + op.epsilon) +
                          (op.is_stable ? stable_decay : segment.weight_decay) * weights.back());
      relative_squares += grad * grad / std::max<double>(v * op.second_correction, op.least_second_moment);
    }
    const bool trusted = segment.uses_trust_ratio != 0 && dot(weights, weights) > 0 && dot(direction, direction) > 0;
    double ratio = trusted ? std::sqrt(dot(weights, weights) / dot(direction, direction)) : 1;
    if (op.is_stable) ratio /= std::max(1.0, std::sqrt(relative_squares / static_cast<double>(indices.size())));
    for (size_t i = 0; i < indices.size(); ++i) {
      set(op.flat.master, indices[i], 0, weights[i] - op.learning_rate * ratio * direction[i]);
      set(op.flat.working, indices[i], 0, get(op.flat.master, indices[i], 0));
    }
  }
}

}  // namespace bert::testing
