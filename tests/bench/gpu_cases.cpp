#include "tests/bench/gpu_cases.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <string>

#include "core/exit_status.h"

namespace bert::bench {
namespace {

class Cases {
 public:
  Cases(const Sizes& sizes, Card& card, Table& table) : sizes_(sizes), card_(card), table_(table) {}

  void run() {
    Tensors tensors(card_);
    const int64_t longest = *std::max_element(sizes_.lengths.begin(), sizes_.lengths.end());
    const int64_t widest = std::max(3 * hidden_, is_modern_ ? 2 * inner_ : inner_);
    const ScratchShape largest{std::max(sizes_.tokens, longest), hidden_, widest, heads_, longest, classes_};
    context_.scratch = tensors.zeros(DType::u8, cuda::scratch_bytes(largest), 1);
    for (const int64_t length : sizes_.lengths) {
      const std::string name = "attention " + std::to_string(length);
      attention(is_modern_ ? name + " global" : name, length, Attention::kWholeSequence);
      if (is_modern_) attention(name + " local", length, kLocalReach);
    }
    if (is_modern_) {
      residual_norm("residual_norm", {});
      residual_norm("residual_norm with dropout", dropout_);
      gate();
      mean_rows();
    }
    add_norm();
    gelu();
    dense("qkv", rows_, hidden_, 3 * hidden_, !is_modern_);
    dense("attention_output", rows_, hidden_, hidden_, false);
    dense("intermediate", rows_, hidden_, is_modern_ ? 2 * inner_ : inner_, !is_modern_);
    dense("ffn_output", rows_, inner_, hidden_, false);
    dense("decoder", masked_rows_, hidden_, classes_, false);
    classify();
    embed();
    gather_rows();
    update();
    exact_sum();
    convert();
    context_.scratch = {};
  }

 private:
  int64_t sequences_of(int64_t length) const { return std::max<int64_t>(1, sizes_.tokens / length); }
  static Tensor offsets_of(Tensors& tensors, int64_t sequences, int64_t length) {
    return tensors.integers(sequences + 1, [&](int64_t i) { return i * length; });
  }

  template <class Op>
  void both_ways(const std::string& name, const Op& op, double forward_bytes, double backward_bytes) {
    table_.add(name + " forward", {forward_bytes}, [&] { cuda::forward(op, context_); });
    table_.add(name + " backward", {backward_bytes}, [&] { cuda::backward(op, context_); });
  }

  static Tensor rotation_table(Tensors& tensors, int64_t length, int64_t head_size) {
    std::vector<float> values(length * head_size);
    for (int64_t position = 0; position < length; ++position) {
      for (int64_t j = 0; j < head_size / 2; ++j) {
        const double angle = position * std::pow(1e4, -2.0 * j / head_size);
        values[position * head_size + j] = static_cast<float>(std::cos(angle));
        values[position * head_size + head_size / 2 + j] = static_cast<float>(std::sin(angle));
      }
    }
    return tensors.table(DType::f32, values).view(0, length, head_size);
  }

  // ModernBERT's has a rotation, and neither a bias nor dropout.
  void attention(const std::string& stem, int64_t length, int32_t reach) {
    Tensors tensors(card_);
    const int64_t sequences = sequences_of(length);
    const int64_t rows = sequences * length;
    const Attention op{.qkv = tensors.variable(rows, 3 * hidden_),
                       .offsets = offsets_of(tensors, sequences, length),
                       .sequence_keys = tensors.keys(sequences),
                       .heads = static_cast<int32_t>(heads_),
                       .max_length = static_cast<int32_t>(length),
                       .real_rows = rows,
                       .dropout = is_modern_ ? Dropout() : dropout_,
                       .log_sum_exp = tensors.zeros(DType::f32, heads_, rows),
                       .output = tensors.variable(rows, hidden_),
                       .qkv_bias_grad = is_modern_ ? Tensor() : tensors.zeros(DType::f32, 1, 3 * hidden_),
                       .reach = reach,
                       .rotation = is_modern_ ? rotation_table(tensors, length, sizes_.head_size) : Tensor()};
    const double bytes = op.output.value.bytes();
    const int64_t unseen = std::max<int64_t>(0, length - 1 - reach);  // keys, by the first query
    const double product_flops = 2.0 * sequences * (length * length - unseen * (unseen + 1)) * hidden_;
    const Cost backward_cost{8 * bytes, 5 * product_flops};
    const std::string forward = stem + " forward";
    const std::string backward = stem + (is_modern_ ? " backward" : " backward two_kernels");
    const std::string fused = stem + " backward one_kernel";
    const bool fuses = !is_modern_ && table_.wants(fused) &&
                       cuda::has_one_kernel_backward(op.qkv.value.dtype, sizes_.head_size, length, context_);

    // Each needs the results of the one before, even if that has no line.
    table_.add(forward, {4 * bytes, 2 * product_flops}, [&] { cuda::forward(op, context_); });
    if (!table_.wants(forward) && (fuses || table_.wants(backward))) cuda::forward(op, context_);
    table_.add(backward, backward_cost, [&] { cuda::backward(op, context_); });
    if (!fuses) return;
    if (!table_.wants(backward)) cuda::backward(op, context_);

    Attention other = op;
    other.qkv.grad = tensors.random(rows, 3 * hidden_);
    cuda::Context in_one_kernel = context_;
    in_one_kernel.tactics.one_kernel_attention = true;
    table_.add(fused, backward_cost, [&] { cuda::backward(other, in_one_kernel); });
    constexpr double kTolerance = 2e-2;  // a few roundings to bf16
    const double error = card_.relative_error(other.qkv.grad, op.qkv.grad);
    std::printf("  its gradient differs from the two kernels' by %.1e of the norm\n", error);
    if (!(error <= kTolerance)) throw Error(ExitStatus::failure, "attention's two backward passes disagree");
  }

  void residual_norm(const std::string& name, Dropout dropout) {
    Tensors tensors(card_);
    const Variable stream = tensors.variable(rows_, hidden_);
    const ResidualNorm op{.input = {stream.value, dropout.active() ? tensors.random(rows_, hidden_) : stream.grad},
                          .dropout = dropout,
                          .row_keys = tensors.keys(rows_),
                          .residual = tensors.random(rows_, hidden_),
                          .stream = stream,
                          .gain = tensors.parameter(1, hidden_),
                          .epsilon = 1e-5F,
                          .statistics = tensors.zeros(DType::f32, rows_, 2),
                          .output = tensors.variable(rows_, hidden_)};
    const double bytes = stream.value.bytes();
    both_ways(name, op, 4 * bytes, (dropout.active() ? 5 : 4) * bytes);
  }

  void gate() {
    Tensors tensors(card_);
    const Gate op{tensors.variable(rows_, 2 * inner_), Activation::gelu_erf, tensors.variable(rows_, inner_)};
    both_ways("gate", op, 3.0 * op.output.value.bytes(), 5.0 * op.output.value.bytes());
  }

  void mean_rows() {
    Tensors tensors(card_);
    const int64_t sequences = sequences_of(sizes_.lengths[0]);
    const MeanRows op{tensors.variable(rows_, hidden_), offsets_of(tensors, sequences, sizes_.lengths[0]),
                      tensors.variable(sequences, hidden_)};
    const double bytes = op.input.value.bytes() + op.output.value.bytes();
    both_ways("mean_rows", op, bytes, bytes);
  }

  // ModernBERT has this and GELU only in its head.
  void add_norm() {
    Tensors tensors(card_);
    const int64_t rows = is_modern_ ? masked_rows_ : rows_;
    const Variable input = tensors.variable(rows, hidden_);
    const Variable output = tensors.variable(rows, hidden_);
    if (is_modern_) {
      const AddNorm op{.input = input, .norm = tensors.norm(input.value), .output = output};
      return both_ways("add_norm", op, 3.0 * input.value.bytes(), 3.0 * input.value.bytes());
    }
    const AddNorm op{.input = input,
                     .input_bias = tensors.parameter(1, hidden_),
                     .dropout = dropout_,
                     .row_keys = tensors.keys(rows_),
                     .residual = {tensors.random(rows_, hidden_), output.grad},
                     .norm = tensors.norm(input.value),
                     .output = output};
    both_ways("add_norm", op, 4.0 * input.value.bytes(), 4.0 * input.value.bytes());
  }

  void gelu() {
    Tensors tensors(card_);
    const int64_t rows = is_modern_ ? masked_rows_ : rows_;
    const int64_t width = is_modern_ ? hidden_ : inner_;
    const Linear op{.bias = is_modern_ ? Parameter{} : tensors.parameter(1, width),
                    .output = tensors.variable(rows, width),
                    .activation = is_modern_ ? Activation::gelu_erf : Activation::gelu_tanh,
                    .pre_activation = tensors.random(rows, width)};
    const double bytes = op.pre_activation.bytes();
    table_.add("gelu forward", {2 * bytes}, [&] { cuda::reactivate(op, context_); });
    table_.add("gelu backward", {3 * bytes}, [&] { cuda::backward(op.tail(), op.output.grad, context_); });
  }

  static Cost cost_of(ProductKind kind, const Linear& op) {
    const Tensor& weight = op.weight.working;
    double bytes = op.input.value.bytes() + op.output.value.bytes();
    bytes += kind == ProductKind::weight_grad ? 2 * op.weight.grad.bytes() : weight.bytes();
    if (kind == ProductKind::input_grad && op.input_grad == Write::accumulate) bytes += op.input.grad.bytes();
    return {bytes, 2.0 * op.input.value.rows * weight.size()};
  }

  // A layer that opens a post-norm residual branch adds its own bias, and adds its input's gradient to the residual's.
  void dense(const std::string& name, int64_t rows, int64_t inputs, int64_t outputs, bool opens_branch) {
    Tensors tensors(card_);
    const Linear op{.input = tensors.variable(rows, inputs),
                    .weight = tensors.parameter(outputs, inputs, kWeightDeviation),
                    .bias = opens_branch ? tensors.parameter(1, outputs) : Parameter{},
                    .output = tensors.variable(rows, outputs),
                    .input_grad = opens_branch ? Write::accumulate : Write::overwrite};
    const auto add = [&](ProductKind kind, const char* which) {
      table_.add("product " + name + which, cost_of(kind, op), [&] { cuda::multiply(kind, op, context_); });
    };
    add(ProductKind::output, " forward");
    add(ProductKind::input_grad, " input_grad");
    add(ProductKind::weight_grad, " weight_grad");
  }

  void classify() {
    Tensors tensors(card_);
    const auto label_at = [&](int64_t row) { return child_key(2, row) % sizes_.vocabulary; };
    const Classify op{.input = tensors.variable(masked_rows_, hidden_),
                      .weight = tensors.parameter(classes_, hidden_, kWeightDeviation),
                      .bias = tensors.parameter(1, sizes_.vocabulary),
                      .labels = tensors.integers(masked_rows_, label_at),
                      .logits = tensors.random(masked_rows_, classes_),
                      .totals = tensors.zeros(DType::f64, 1, 2)};
    Cost cost = cost_of(ProductKind::output, op.projection());
    cost.later_bytes = 2.0 * op.logits.bytes();
    table_.add("cross_entropy with the decoder", cost, [&] { cuda::forward(op, context_); });
    const LinearTail tail{tensors.zeros(DType::f32, 1, classes_)};
    table_.add("column_sums of the logits", {1.0 * op.logits.bytes()},
               [&] { cuda::backward(tail, op.logits, context_); });
  }

  void embed() {
    Tensors tensors(card_);
    const int64_t length = sizes_.lengths[0];
    // An eighth of the rows are [MASK], or a quarter in ModernBERT, and one block sums all their gradients.
    const int64_t period = is_modern_ ? 4 : 8;
    const auto token_at = [&](int64_t row) { return row % period == 1 ? 0 : child_key(3, row) % sizes_.vocabulary; };
    std::vector<int32_t> by_token(rows_);
    std::iota(by_token.begin(), by_token.end(), 0);
    std::stable_sort(by_token.begin(), by_token.end(), [&](int32_t a, int32_t b) { return token_at(a) < token_at(b); });
    const Embed op{.tokens = tensors.integers(rows_, token_at),
                   .positions = tensors.integers(rows_, [&](int64_t row) { return row % length; }),
                   .types = tensors.integers(rows_, [&](int64_t row) { return 2 * (row % length) / length; }),
                   .offsets = offsets_of(tensors, rows_ / length, length),
                   .rows_by_token = tensors.table(DType::i32, by_token),
                   .row_keys = tensors.keys(rows_),
                   .max_length = static_cast<int32_t>(length),
                   .word_table = tensors.parameter(sizes_.vocabulary, hidden_),
                   .position_table = is_modern_ ? Parameter{} : tensors.parameter(length, hidden_),
                   .type_table = is_modern_ ? Parameter{} : tensors.parameter(2, hidden_),
                   .norm = tensors.norm(tensors.random(rows_, hidden_)),
                   .dropout = is_modern_ ? Dropout() : dropout_,
                   .output = tensors.variable(rows_, hidden_)};
    const Tensor& output = op.output.value;
    both_ways("embed", op, 2.0 * output.bytes() + 4.0 * output.size(), 2.0 * output.bytes() + 8.0 * output.size());
  }

  void gather_rows() {
    Tensors tensors(card_);
    const int64_t kept = std::min(masked_rows_, rows_);
    const GatherRows op{tensors.variable(rows_, hidden_),
                        tensors.integers(kept, [&](int64_t i) { return i * rows_ / kept; }),
                        tensors.variable(kept, hidden_)};
    const double bytes = op.output.value.bytes();
    both_ways("gather_rows", op, 2 * bytes, bytes + op.input.value.bytes());
  }

  void update() {
    const std::string name = is_modern_ ? "update with StableAdamW" : "update with LAMB";
    if (!table_.wants(name)) return;
    const auto chunks_per_segment = static_cast<int32_t>(ceil_div(hidden_ * hidden_, UpdateChunk::kMaxSize));
    std::vector<UpdateChunk> chunks;
    std::vector<UpdateSegment> segments;
    for (int64_t offset = 0; offset < parameters_; offset += UpdateChunk::kMaxSize) {
      const auto index = static_cast<int32_t>(chunks.size());
      if (index % chunks_per_segment == 0) segments.push_back({index, 0, 0.01F, is_modern_ ? 0 : 1});
      ++segments.back().chunk_count;
      const int64_t size = std::min<int64_t>(UpdateChunk::kMaxSize, parameters_ - offset);
      chunks.push_back({offset, static_cast<int32_t>(size), index / chunks_per_segment});
    }
    Tensors tensors(card_);
    const Update op{.flat = tensors.parameter(parameters_, 1, kWeightDeviation),
                    .first_moment = tensors.zeros(DType::f32, parameters_, 1),
                    .second_moment = tensors.zeros(DType::f32, parameters_, 1),
                    .chunks = tensors.table(DType::u8, chunks),
                    .segments = tensors.table(DType::u8, segments),
                    .chunk_sums = tensors.zeros(DType::f64, static_cast<int64_t>(chunks.size()), 2),
                    .step_sizes = tensors.zeros(DType::f32, static_cast<int64_t>(segments.size()), 1),
                    .grad_norm = tensors.zeros(DType::f64, 1, 1),
                    .learning_rate = 1e-4F,
                    .beta1 = 0.9F,
                    .beta2 = 0.999F,
                    .one_minus_beta1 = 0.1F,
                    .one_minus_beta2 = 0.001F,
                    .epsilon = 1e-6F,
                    .max_grad_norm = is_modern_ ? 0.0F : 1.0F,
                    .is_stable = is_modern_,
                    .least_second_moment = 1e-12F,
                    .peak_rate = 1e-4F};
    // For LAMB the gradient's norm reads 4 bytes, the moments read 16 and write 12, and the weights read 8 and write 4.
    // For StableAdamW the norm reads 8, and the step reads 16 and writes 12.
    const double working_bytes = op.flat.working.dtype == DType::f32 ? 0 : op.flat.working.bytes();
    table_.add(name, {(is_modern_ ? 36.0 : 44.0) * parameters_ + working_bytes}, [&] { cuda::update(op, context_); });
  }

  void exact_sum() {
    Tensors tensors(card_);
    const ExactSum op{.gradient = tensors.random(DType::f32, parameters_, 1),
                      .sums = tensors.zeros(DType::u64, parameters_ + 1, 1),
                      .max_term = 0x1p56F};
    table_.add("exact_sum add", {24.0 * parameters_}, [&] { cuda::add_exactly(op, context_); });
    table_.add("exact_sum round", {12.0 * parameters_}, [&] { cuda::round_sums(op, context_); });
  }

  void convert() {
    Tensors tensors(card_);
    const Tensor wide = tensors.random(DType::f32, parameters_, 1);
    const Tensor narrow = tensors.random(DType::bf16, parameters_, 1);
    table_.add("convert to bf16", {6.0 * parameters_}, [&] { cuda::round_to_16_bits(wide, narrow, context_); });
    table_.add("convert from bf16", {6.0 * parameters_}, [&] { cuda::widen_bf16(narrow, wide, context_); });
  }

  static constexpr float kWeightDeviation = 0.02F;
  static constexpr int32_t kLocalReach = 64;

  const Sizes& sizes_;
  Card& card_;
  Table& table_;
  cuda::Context& context_ = card_.context;
  const bool is_modern_ = sizes_.family == Family::modernbert;
  const int64_t hidden_ = sizes_.hidden;
  const int64_t inner_ = sizes_.inner > 0 ? sizes_.inner : hidden_*(is_modern_ ? 3 : 8) / 2;
  const int64_t heads_ = hidden_ / sizes_.head_size;
  const int64_t rows_ = sequences_of(sizes_.lengths[0]) * sizes_.lengths[0];
  // 30% in ModernBERT's recipe, and 20 of 128 in NVIDIA's shards.
  const int64_t masked_rows_ = round_up(is_modern_ ? ceil_div(rows_ * 3, 10) : ceil_div(rows_ * 5, 32), 8);
  const int64_t classes_ = round_up(sizes_.vocabulary, Classify::kLogitAlignment);
  const int64_t parameters_ = round_up(sizes_.parameters, 8);
  const Dropout dropout_ = Dropout::with_probability(sizes_.dropout, 1);
};

}  // namespace

void run_cases(const Sizes& sizes, Card& card, Table& table) { Cases(sizes, card, table).run(); }

}  // namespace bert::bench
