#include "job/estimate/gpu_work.h"

#include <algorithm>
#include <cmath>

#include "model/parameter_table.h"

namespace bert {
namespace {

using Kind = Launch::Kind;

constexpr int64_t kFloat = sizeof(float);
// A sum over rows is taken in parts of at least this many rows, and in no more parts than fill an A100 once.
constexpr int64_t kRowsPerPart = 16;
constexpr int64_t kMostNormParts = 432;
constexpr int64_t kMostStripParts = 648;
constexpr int64_t kStripColumns = 1024;

Launch traffic(int64_t bytes) { return {.bytes = static_cast<double>(bytes)}; }

// Each method adds one op's launches, forward and backward.
class Lister {
 public:
  Lister(const ModelDefinition& model, const DeviceTraits& traits, const MicroBatchShape& shape)
      : model_(model),
        spec_(model.spec),
        shape_(shape),
        value_bytes_(Tensor{nullptr, traits.dtype, 1, 1}.bytes()),
        token_rows_(round_up(std::llround(shape.counts.tokens), traits.row_multiple)),
        masked_rows_(round_up(std::llround(shape.counts.masked_tokens), traits.row_multiple)),
        sentence_rows_(shape.sentence_task ? round_up(std::llround(shape.counts.sequences), traits.row_multiple) : 0) {}

  MicroBatchWork list() && {
    embeddings();
    for (int64_t index = 0; index < spec_.layer_count(); ++index) {
      const int64_t first = std::ssize(work_.forward);
      layer(index + 1 == spec_.layer_count());
      // The last two layers still have their activations when backward reaches them.
      if (shape_.gradient_checkpointing && index + 2 < spec_.layer_count()) {
        work_.backward.insert(work_.backward.end(), work_.forward.begin() + first, work_.forward.end());
      }
    }
    heads();
    return std::move(work_);
  }

 private:
  void embeddings() {
    const int64_t width = spec_.embeddings.width;
    const int64_t values = token_rows_ * width;
    const int64_t positions = std::llround(shape_.counts.squared_lengths / shape_.counts.tokens);
    const int64_t position_bytes = positions * width * kFloat;
    work_.forward.push_back(traffic(values * (kFloat + 2 * value_bytes_) + position_bytes));
    work_.backward.push_back(traffic(3 * values * value_bytes_));
    add_parts(token_rows_, kMostNormParts, 2 * width);
    work_.backward.push_back(traffic(values * (value_bytes_ + 2 * kFloat)));        // to the word table
    work_.backward.push_back(traffic(values * value_bytes_ + 2 * position_bytes));  // to the position table
    for (int64_t type = 0; type < spec_.embeddings.type_rows; ++type) {
      column_sums(token_rows_ / spec_.embeddings.type_rows, width);
    }
    if (spec_.embeddings.projection.empty()) return;
    dense(token_rows_, width, spec_.hidden_size);
    column_sums(token_rows_, spec_.hidden_size);
  }

  void layer(bool is_last) {
    const int64_t hidden = spec_.hidden_size;
    const int64_t inner = spec_.intermediate_size;
    dense(token_rows_, hidden, 3 * hidden, Write::accumulate);
    attention();
    const int64_t rows = is_last ? sentence_rows_ + masked_rows_ : token_rows_;
    for (int i = 0; is_last && i < 2; ++i) gather_rows(rows);  // the context, and the residual
    dense(rows, hidden, hidden);
    add_norm(rows, hidden);
    dense(rows, hidden, inner, Write::accumulate);
    activate(rows, inner);
    dense(rows, inner, hidden);
    add_norm(rows, hidden);
  }

  void heads() {
    const int64_t hidden = spec_.hidden_size;
    const ParameterTable table(model_);
    const int64_t scores = model_.head->scores_per_row(spec_);
    if (!table.has_part(ModelPart::pooler)) return classify(masked_rows_, hidden, scores);
    if (table.has_part(ModelPart::mlm_head)) {
      const int64_t width = spec_.embeddings.width;
      dense(masked_rows_, hidden, width);
      activate(masked_rows_, width);
      add_norm(masked_rows_, width, 3);  // it has no residual
      classify(masked_rows_, width, round_up(spec_.vocab_size, Classify::kLogitAlignment));
    }
    if (sentence_rows_ == 0) return;
    dense(sentence_rows_, hidden, hidden);
    activate(sentence_rows_, hidden);
    classify(sentence_rows_, hidden, table.has_part(ModelPart::nsp_head) ? 2 : scores);
  }

  void dense(int64_t rows, int64_t inputs, int64_t outputs, Write input_grad = Write::overwrite) {
    const double flops = 2 * static_cast<double>(rows * inputs) * static_cast<double>(outputs);
    const auto product = [&](Kind kind, int64_t result_rows, int64_t result_columns, int64_t other_bytes) {
      const int64_t bytes = rows * (inputs + outputs) * value_bytes_ + other_bytes;
      return Launch{kind, flops, static_cast<double>(bytes), result_rows, result_columns};
    };
    const int64_t weights = inputs * outputs;
    const int64_t added_to = input_grad == Write::accumulate ? rows * inputs : 0;
    work_.forward.push_back(product(Kind::product, rows, outputs, weights * value_bytes_));
    work_.backward.push_back(product(Kind::weight_gradient, outputs, inputs, 2 * weights * kFloat));
    work_.backward.push_back(product(Kind::product, rows, inputs, (weights + added_to) * value_bytes_));
  }

  void attention() {
    const auto hidden = static_cast<double>(spec_.hidden_size);
    const auto statistics = static_cast<double>(spec_.most_attention_heads() * kFloat);
    // By its products of the scores' size, its tensors of the hidden size, and its numbers for each token and head.
    const auto kernel = [&](int products, int tensors, int numbers) {
      return Launch{
          Kind::attention, 2 * products * hidden * shape_.counts.squared_lengths,
          shape_.counts.tokens * (tensors * hidden * static_cast<double>(value_bytes_) + numbers * statistics)};
    };
    work_.forward.push_back(kernel(2, 4, 1));
    work_.backward.push_back(kernel(3, 6, 2));  // for the queries
    work_.backward.push_back(kernel(4, 6, 2));  // for the keys and values
    column_sums(token_rows_, 3 * spec_.hidden_size);
  }

  void add_norm(int64_t rows, int64_t width, int64_t tensors = 4) {
    work_.forward.push_back(traffic(tensors * rows * width * value_bytes_));
    work_.backward.push_back(work_.forward.back());
    add_parts(rows, kMostNormParts, 3 * width);  // the gain and two biases
  }

  void activate(int64_t rows, int64_t width) {
    work_.forward.push_back(traffic(2 * rows * width * value_bytes_));
    column_sums(rows, width, 3);
  }

  void gather_rows(int64_t rows) {
    const int64_t row_bytes = spec_.hidden_size * value_bytes_;
    work_.forward.push_back(traffic(2 * rows * row_bytes));
    work_.backward.push_back(traffic((token_rows_ + 2 * rows) * row_bytes));  // it first clears all the rows
  }

  void classify(int64_t rows, int64_t inputs, int64_t classes) {
    dense(rows, inputs, classes);
    work_.forward.push_back(traffic(2 * rows * classes * value_bytes_));
    work_.forward.push_back(traffic(2 * rows * kFloat));  // the totals
    column_sums(rows, classes);
  }

  // A bias's gradient, by a kernel that moves this many tensors.
  void column_sums(int64_t rows, int64_t width, int64_t tensors = 1) {
    work_.backward.push_back(traffic(tensors * rows * width * value_bytes_));
    add_parts(rows, std::max<int64_t>(1, kMostStripParts / ceil_div(width, kStripColumns)), width);
  }

  // The parts are written and read, and their sum is added to the gradient.
  void add_parts(int64_t rows, int64_t most_parts, int64_t width) {
    work_.backward.push_back(traffic(2 * (std::min(most_parts, ceil_div(rows, kRowsPerPart)) + 1) * width * kFloat));
  }

  const ModelDefinition& model_;
  const ModelSpec& spec_;
  const MicroBatchShape& shape_;
  int64_t value_bytes_;
  int64_t token_rows_;
  int64_t masked_rows_;
  int64_t sentence_rows_;
  MicroBatchWork work_;
};

}  // namespace

MicroBatchWork micro_batch_work(const ModelDefinition& model, const DeviceTraits& traits,
                                const MicroBatchShape& shape) {
  return Lister(model, traits, shape).list();
}

}  // namespace bert
