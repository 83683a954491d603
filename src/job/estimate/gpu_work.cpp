#include "job/estimate/gpu_work.h"

#include <algorithm>
#include <cmath>

#include "model/heads/logit_slices.h"
#include "model/parameter_table.h"

namespace bert {
namespace {

using Kind = Launch::Kind;

constexpr int64_t kFloat = sizeof(float);
// A sum over rows is taken in parts of at least this many rows, and in no more parts than fill an A100 once.
constexpr int64_t kRowsPerPart = 16;
constexpr int64_t kMultiprocessors = 108;
constexpr int64_t kNormThreadsOnEach = 512;
constexpr int64_t kMostStripParts = 648;
constexpr int64_t kStripColumns = 1024;
constexpr int64_t kScoreBlock = 16;  // at a window's edges, attention scores whole blocks of this many queries and keys

Launch traffic(int64_t bytes) { return {.bytes = static_cast<double>(bytes)}; }

// A norm's block has a warp for every 256 channels.
int64_t most_norm_parts(int64_t width) {
  return kMultiprocessors * std::max<int64_t>(1, kNormThreadsOnEach / (32 * ceil_div(width, 256)));
}

// Each method adds one op's launches, forward and backward.
class Lister {
 public:
  Lister(const ModelDefinition& model, const DeviceTraits& traits, const MicroBatchShape& shape)
      : model_(model),
        spec_(model.spec),
        table_(model),
        traits_(traits),
        shape_(shape),
        value_bytes_(Tensor{nullptr, traits.dtype, 1, 1}.bytes()),
        token_rows_(round_up(std::llround(shape.counts.tokens), traits.row_multiple)),
        masked_rows_(round_up(std::llround(shape.counts.masked_tokens), traits.row_multiple)),
        sentence_rows_(shape.sentence_task ? round_up(std::llround(shape.counts.sequences), traits.row_multiple) : 0) {}

  MicroBatchWork list() && {
    embeddings();
    end_stage(0);
    for (int64_t index = 0; index < spec_.layer_count(); ++index) {
      const int64_t first = std::ssize(work_.forward);
      layer(index);
      // The last two layers still have their activations when backward reaches them.
      if (shape_.gradient_checkpointing && index + 2 < spec_.layer_count()) {
        work_.backward.insert(work_.backward.end(), work_.forward.begin() + first, work_.forward.end());
      }
      if (shape_.gradient_checkpointing && spec_.is_pre_norm() && index > 0) normalize_input_again(index);
      end_stage(index + 1);
    }
    heads();
    return std::move(work_);
  }

 private:
  // Backward does not reach a stage that has only frozen tensors in it and before it.
  void end_stage(int64_t stage) {
    if (stage < table_.first_trained_stage()) work_.backward.clear();
  }

  void embeddings() {
    const int64_t width = spec_.embeddings.width;
    const int64_t values = token_rows_ * width;
    const int64_t positions = std::llround(shape_.counts.squared_lengths / shape_.counts.tokens);
    const int64_t position_bytes = spec_.embeddings.position_table.empty() ? 0 : positions * width * kFloat;
    work_.forward.push_back(traffic(values * (kFloat + 2 * value_bytes_) + position_bytes));
    work_.backward.push_back(traffic(3 * values * value_bytes_));
    add_parts(token_rows_, most_norm_parts(width), 2 * width);
    if (table_.has_gradient(spec_.embeddings.word_table)) {
      work_.backward.push_back(traffic(values * (value_bytes_ + 2 * kFloat)));
    }
    if (table_.has_gradient(spec_.embeddings.position_table)) {
      work_.backward.push_back(traffic(values * value_bytes_ + 2 * position_bytes));
    }
    for (int64_t type = 0; table_.has_gradient(spec_.embeddings.type_table) && type < spec_.embeddings.type_rows;
         ++type) {
      column_sums(token_rows_ / spec_.embeddings.type_rows, width);
    }
    if (spec_.embeddings.projection.empty()) return;
    dense(spec_.embeddings.projection, token_rows_, width, spec_.hidden_size);
    column_sums(token_rows_, spec_.hidden_size);
  }

  void layer(int64_t index) {
    const LayerSpec& layer = spec_.layers[index];
    const LayerNames& names = layer.names;
    const int64_t hidden = spec_.hidden_size;
    const int64_t inner = spec_.intermediate_size;
    const bool is_last = index + 1 == spec_.layer_count();
    const bool is_pruned = is_last && !model_.head->reads_all_rows(spec_);
    // An input that is the residual stream itself has its gradient added to the stream's.
    const Write input_grad = spec_.is_pre_norm() ? Write::overwrite : Write::accumulate;
    dense(names.query, token_rows_, hidden, 3 * hidden, index == 0 ? Write::accumulate : input_grad);
    attention(layer.attention);
    const int64_t rows = is_pruned ? sentence_rows_ + masked_rows_ : token_rows_;
    for (int i = 0; is_pruned && i < 2; ++i) gather_rows(rows);  // the context, and the residual
    dense(names.attention_output, rows, hidden, hidden);
    join(rows, spec_.biases.attention, layer.attention_output_dropout, Write::accumulate);
    dense(names.intermediate, rows, hidden, spec_.widened_size(), input_grad);
    spec_.is_gated ? gate(rows, layer.gate_dropout) : activate(rows, inner, spec_.biases.feed_forward);
    dense(names.output, rows, inner, hidden);
    join(rows, spec_.biases.feed_forward, layer.feed_forward_dropout, is_last ? Write::overwrite : Write::accumulate);
  }

  void heads() {
    const int64_t hidden = spec_.hidden_size;
    const HeadLayout& heads = spec_.heads;
    const int64_t scores = model_.head->scores_per_row(spec_);
    if (table_.has_part(ModelPart::mlm_head)) {
      masked_token_head();
    } else if (table_.has_part(ModelPart::transform)) {
      const int64_t rows = sentence_rows_ > 0 ? sentence_rows_ : masked_rows_;
      if (model_.head->reads_all_rows(spec_)) both_ways(token_rows_ * hidden * value_bytes_);  // their mean
      transform(rows);
      classify(heads.label_classifier.name + ".weight", rows, hidden, scores);
    } else if (!table_.has_part(ModelPart::pooler)) {
      const ClassifierSpec& classifier = model_.head->labels().empty() ? heads.span_classifier : heads.tag_classifier;
      classify(classifier.name + ".weight", masked_rows_, hidden, scores);
    }
    if (sentence_rows_ == 0 || !table_.has_part(ModelPart::pooler)) return;
    dense(heads.pooler.name, sentence_rows_, hidden, hidden);
    activate(sentence_rows_, hidden);
    const bool is_pretraining = table_.has_part(ModelPart::nsp_head);
    classify((is_pretraining ? heads.sentence_task_classifier : heads.label_classifier).name + ".weight",
             sentence_rows_, hidden, is_pretraining ? 2 : scores);
  }

  void transform(int64_t rows) {
    const int64_t width = spec_.embeddings.width;
    dense(spec_.heads.token_transform, rows, spec_.hidden_size, width);
    activate(rows, width, spec_.biases.transform);
    add_norm(rows, width, 3);  // it has no residual
  }

  void masked_token_head() {
    const int64_t width = spec_.embeddings.width;
    transform(masked_rows_);
    const int64_t classes = round_up(spec_.vocab_size, Classify::kLogitAlignment);
    const int64_t slice = logit_slice_rows(masked_rows_, classes, traits_, kMaxLogitBytes);
    for (int64_t left = masked_rows_; left > 0; left -= slice) {
      classify(spec_.embeddings.word_table, std::min(left, slice), width, classes, spec_.biases.token_scores);
    }
  }

  void dense(const std::string& name, int64_t rows, int64_t inputs, int64_t outputs,
             Write input_grad = Write::overwrite) {
    products(name + ".weight", rows, inputs, outputs, input_grad);
  }

  void products(const std::string& weight, int64_t rows, int64_t inputs, int64_t outputs, Write input_grad) {
    const double flops = 2 * static_cast<double>(rows * inputs) * static_cast<double>(outputs);
    const auto product = [&](Kind kind, int64_t result_rows, int64_t result_columns, int64_t other_bytes) {
      const int64_t bytes = rows * (inputs + outputs) * value_bytes_ + other_bytes;
      return Launch{kind, flops, static_cast<double>(bytes), result_rows, result_columns};
    };
    const int64_t weights = inputs * outputs;
    const int64_t added_to = input_grad == Write::accumulate ? rows * inputs : 0;
    work_.forward.push_back(product(Kind::product, rows, outputs, weights * value_bytes_));
    if (table_.has_gradient(weight)) {
      work_.backward.push_back(product(Kind::weight_gradient, outputs, inputs, 2 * weights * kFloat));
    }
    work_.backward.push_back(product(Kind::product, rows, inputs, (weights + added_to) * value_bytes_));
  }

  double scored_pairs(const AttentionSpec& attention) const {
    const auto reach = static_cast<int64_t>(attention.reach);
    const auto with_edges = static_cast<double>(2 * round_up(reach, kScoreBlock) + kScoreBlock);
    return std::min(shape_.counts.squared_lengths,
                    shape_.counts.pairs(attention) * with_edges / static_cast<double>(2 * reach + 1));
  }

  void attention(const AttentionSpec& attention) {
    const WorkCounts& counts = shape_.counts;
    const auto hidden = static_cast<double>(spec_.hidden_size);
    const auto heads = static_cast<double>(attention.heads);
    const bool rotates = attention.is_rotated();
    const double table_bytes = rotates ? counts.squared_lengths / counts.tokens * hidden / heads * kFloat : 0;
    // By its products of the scores' size, its tensors of the hidden size, and its numbers for each token and head.
    const auto kernel = [&](int products, int tensors, int numbers) {
      const double for_each_token = tensors * hidden * static_cast<double>(value_bytes_) + numbers * heads * kFloat;
      return Launch{Kind::attention, 2 * products * hidden * scored_pairs(attention),
                    counts.tokens * for_each_token + table_bytes};
    };
    if (rotates || attention.has_window()) {
      // Forward writes the turned Q and K back. Backward is one launch. Each first clears a flag for each number.
      work_.forward.push_back(kernel(2, rotates ? 6 : 4, 2));
      work_.backward.push_back(kernel(7, 8, 4));
    } else {
      work_.forward.push_back(kernel(2, 4, 1));
      work_.backward.push_back(kernel(3, 6, 2));  // for the queries
      work_.backward.push_back(kernel(4, 6, 2));  // for the keys and values
    }
    if (spec_.biases.attention) column_sums(token_rows_, 3 * spec_.hidden_size);
  }

  void add_norm(int64_t rows, int64_t width, int64_t tensors = 4) {
    both_ways(tensors * rows * width * value_bytes_);
    add_parts(rows, most_norm_parts(width), 3 * width);  // the gain and two biases
  }

  // Where a branch meets the residual stream. Without dropout, a pre-norm branch shares the stream's gradient.
  void join(int64_t rows, bool has_bias, double dropout, Write stream_grad) {
    const int64_t hidden = spec_.hidden_size;
    if (!spec_.is_pre_norm()) return add_norm(rows, hidden);
    const int64_t bytes = rows * hidden * value_bytes_;
    work_.forward.push_back(traffic(4 * bytes));
    work_.backward.push_back(traffic((3 + (stream_grad == Write::accumulate ? 1 : 0) + (dropout > 0 ? 1 : 0)) * bytes));
    add_parts(rows, most_norm_parts(hidden), (has_bias ? 3 : spec_.biases.norm ? 2 : 1) * hidden);
  }

  // With checkpointing, layers share the buffer of their input. It is found from the stream for the layer's backward,
  // and before that for its second forward.
  void normalize_input_again(int64_t index) {
    const int64_t times = std::min<int64_t>(2, spec_.layer_count() - 1 - index);
    work_.backward.insert(work_.backward.end(), times, traffic(2 * token_rows_ * spec_.hidden_size * value_bytes_));
  }

  void gate(int64_t rows, double dropout) {
    const int64_t bytes = rows * spec_.intermediate_size * value_bytes_;
    work_.forward.push_back(traffic(3 * bytes));
    work_.backward.push_back(traffic(5 * bytes));
    if (spec_.biases.feed_forward) column_sums(rows, spec_.widened_size());
    if (dropout > 0) both_ways(2 * bytes);
  }

  void both_ways(int64_t bytes) {
    work_.forward.push_back(traffic(bytes));
    work_.backward.push_back(traffic(bytes));
  }

  void activate(int64_t rows, int64_t width, bool has_bias = true) {
    work_.forward.push_back(traffic(2 * rows * width * value_bytes_));
    if (has_bias) return column_sums(rows, width, 3);
    work_.backward.push_back(traffic(3 * rows * width * value_bytes_));
  }

  void gather_rows(int64_t rows) {
    const int64_t row_bytes = spec_.hidden_size * value_bytes_;
    work_.forward.push_back(traffic(2 * rows * row_bytes));
    work_.backward.push_back(traffic((token_rows_ + 2 * rows) * row_bytes));  // it first clears all the rows
  }

  void classify(const std::string& weight, int64_t rows, int64_t inputs, int64_t classes, bool has_bias = true) {
    products(weight, rows, inputs, classes, Write::overwrite);
    work_.forward.push_back(traffic(2 * rows * classes * value_bytes_));
    work_.forward.push_back(traffic(2 * rows * kFloat));  // the totals
    if (has_bias) column_sums(rows, classes);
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
  ParameterTable table_;
  const DeviceTraits& traits_;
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
