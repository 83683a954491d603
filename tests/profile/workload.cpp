// Runs one part of BERT-large, or of another model, in bf16, for the simulator to count. No count depends on a weight
// or an activation, so they are all zero, and the products can be left out. The host's first wait marks the end of the
// set-up.
#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "backend/cuda_backend.h"
#include "model/heads/heads.h"
#include "model/model.h"
#include "tests/profile/recipe_batch.h"
#include "train/replica.h"

namespace bert {
namespace {

constexpr const char* kUsage = R"(Usage: profile_workload PART DROPOUT [LENGTH]... [OPTION]...
  layer   an unpruned layer, forward and backward, on sequences of these lengths. It is the second, if there are several
  ends    the rest of a micro-batch: the embeddings, the pruned last layer and the heads, with no filler rows
  whole   all the layers. Its memory is left unwritten, so its launches can be recorded but not run
  update  the optimizer and a reproducible run's sums, for one layer and a small vocabulary
Options:
  --one-kernel-attention, --gelu-epilogues   tactics
  --model CONFIG_JSON   in place of BERT-large, with that file's layers and dropout
  --stable-adamw        in place of LAMB, and with no clipping
Prints the number of parameters.
)";

constexpr int64_t kArenaBytes = int64_t{32} << 30;  // only what is touched costs memory
const ForwardOptions kTraining{.dropout = true, .loss_weights = {1, 1}};

ModelConfig config_for(const std::string& part, double dropout) {
  return {.vocab_size = part == "ends" || part == "whole" ? 30522 : 1002,
          .hidden_size = 1024,
          .num_hidden_layers = part == "whole" ? 24 : 1,
          .num_attention_heads = 16,
          .intermediate_size = 4096,
          .hidden_act = Activation::gelu_tanh,
          .hidden_dropout_prob = dropout,
          .attention_probs_dropout_prob = dropout};
}

// With the library's first algorithm, for micro-batches of any size.
std::vector<ProductTactic> gelu_epilogues(const ModelConfig& config) {
  const RowCounts rows{.least = 1, .usual = 16384, .most = INT32_MAX};
  return {{{ProductKind::output_with_gelu, config.hidden_size, config.intermediate_size, true}, rows},
          {{ProductKind::input_grad_with_gelu, config.intermediate_size, config.hidden_size, false}, rows}};
}

class Workload {
 public:
  Workload(const ModelConfig& config, const std::vector<int32_t>& lengths, Tactics tactics)
      : parameters_(arena_, backend_, {config, pretraining_head()}), lengths_(lengths), tactics_(std::move(tactics)) {
    const int32_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
    limits_ = {.sequences = std::ssize(lengths),
               .length = longest,
               .predictions = masked_count(parameters_.spec(), longest),
               .sentence_task = parameters_.spec().heads.has_sentence_task()};
  }

  int64_t parameter_count() const { return parameters_.table().flat_size(); }

  void run_layer() {
    const ModelSpec& spec = parameters_.spec();
    const DeviceBatch room = DeviceBatch::reserve(arena_, backend_.traits(), limits_);
    const auto gradients = LayerGradients::reserve(arena_, DType::bf16, spec, room);
    const auto saved = LayerActivations::reserve(arena_, DType::bf16, spec, room.rows(), room.rows(), {});
    const auto take_rows = [&] { return arena_.take(DType::bf16, room.rows(), spec.hidden_size); };
    const Variable input{take_rows(), spec.is_pre_norm() ? gradients.normalized : gradients.stream};
    const int64_t index = std::min<int64_t>(1, spec.layer_count() - 1);
    const Rotations rotations(arena_, spec, limits_.length);
    const EncoderLayer layer(arena_, parameters_, index, EncoderLayer::Rows::all, input, saved, gradients,
                             rotations.of(spec.layers[index].attention), spec.is_pre_norm() ? take_rows() : Tensor());
    const ScratchShape shape{room.rows(), spec.hidden_size, gradients.wide.cols, spec.most_attention_heads()};
    backend_.use_scratch(arena_.take(DType::u8, backend_.scratch_bytes(shape), 1));
    clear_memory();
    backend_.use_tactics(tactics_);

    std::vector<Op> ops;
    layer.append_ops(ops, room.upload(backend_, batch(backend_.traits().row_multiple)), kTraining);
    for (const Op& op : ops) backend_.forward(op);
    for (auto op = ops.rbegin(); op != ops.rend(); ++op) backend_.backward(*op);
    backend_.synchronize();
  }

  void run_model(bool whole) {
    Model model(arena_, backend_, parameters_, {.limits = limits_});
    whole ? backend_.synchronize() : clear_memory();
    backend_.use_tactics(tactics_);
    model.forward(batch(whole ? backend_.traits().row_multiple : 1), kTraining);
    model.backward();
    backend_.synchronize();
  }

  void run_update(const OptimizerConfig& config) {
    const std::vector<OptimizedTensor> tensors = trained_tensors(parameters_.table(), true);
    Optimizer optimizer(arena_, backend_, config, parameters_.flat(), tensors);
    const Tensor sums = arena_.take(DType::u64, parameter_count() + 1, 1);
    const ExactSum exact{.gradient = parameters_.flat().grad, .sums = sums, .max_term = 1};
    clear_memory();
    backend_.add_exactly(exact);
    backend_.round_sums(exact);
    optimizer.train_only(tensors);
    optimizer.step(1, 1e-3);
  }

 private:
  PackedBatch batch(int64_t row_multiple) const { return recipe_batch(parameters_.spec(), lengths_, row_multiple); }

  void clear_memory() {
    backend_.zero({start_, DType::u8, arena_.used(), 1});
    backend_.synchronize();
  }

  CudaBackend backend_{0, Precision::bf16, 3600, 0};
  Arena arena_{backend_, kArenaBytes};
  void* start_ = arena_.take(DType::u8, 0, 0).data;
  ParameterStore parameters_;
  std::vector<int32_t> lengths_;
  Tactics tactics_;  // used only after the set-up, since that waits
  BatchLimits limits_;
};

int run(const std::vector<std::string>& arguments) {
  const std::string part = arguments.size() >= 2 ? arguments[0] : "";
  if (part != "layer" && part != "ends" && part != "whole" && part != "update") {
    fmt::print(stderr, "{}", kUsage);
    return 2;
  }
  ModelConfig config = config_for(part, std::stod(arguments[1]));
  std::vector<int32_t> lengths;
  Tactics tactics;
  OptimizerConfig optimizer;
  for (size_t i = 2; i < arguments.size(); ++i) {
    if (arguments[i] == "--one-kernel-attention") {
      tactics.one_kernel_attention = true;
    } else if (arguments[i] == "--gelu-epilogues") {
      tactics.products = gelu_epilogues(config);
    } else if (arguments[i] == "--model") {
      config = ModelConfig::from_file(arguments.at(++i));
    } else if (arguments[i] == "--stable-adamw") {
      optimizer = {.kind = OptimizerConfig::Kind::stable_adamw, .max_grad_norm = 0};
    } else {
      lengths.push_back(std::stoi(arguments[i]));
    }
  }
  Workload workload(config, lengths, tactics);
  if (part == "layer") workload.run_layer();
  if (part == "ends" || part == "whole") workload.run_model(part == "whole");
  if (part == "update") workload.run_update(optimizer);
  fmt::print("{}\n", workload.parameter_count());
  return 0;
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  try {
    return bert::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "profile_workload: %s\n", error.what());
    return 1;
  }
}
