#include "device/checks/op_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "backend/host_copy.h"
#include "core/random.h"
#include "data/packing.h"
#include "device/checks/cpu_reference.h"
#include "device/checks/layer_trial.h"
#include "model/heads/heads.h"
#include "model/model.h"
#include "optim/optimizer.h"

namespace bert {
namespace {

constexpr int32_t kVocabulary = 211;
constexpr BatchLimits kLimits{.sequences = 4, .length = 130, .predictions = 17};

using Report = std::function<void(const std::string& place, Values result)>;

// Lengths on both sides of attention's tiles.
PackedBatch make_batch(int64_t row_multiple) {
  Samples samples;
  uint64_t draws = 0;
  const auto any_token = [&] { return static_cast<int32_t>(child_key(1, draws++) % kVocabulary); };
  for (const int32_t length : {130, 64, 17, 3}) {
    std::vector<int32_t> tokens, types, positions, ids;
    for (int32_t position = 0; position < length; ++position) {
      tokens.push_back(any_token());
      types.push_back(2 * position / length);
      if (position % 8 != 1) continue;
      positions.push_back(position);
      ids.push_back(any_token());
    }
    samples.add(tokens, types, positions, ids, length % 2);
  }
  PackedBatch batch;
  pack(std::array{samples[0], samples[1], samples[2], samples[3]}, {.step_key = 7, .row_multiple = row_multiple},
       batch);
  return batch;
}

// From a gradient that both back ends share exactly, since Adam would blow up the rounding in a computed one.
Values weight_change(Backend& backend, const ParameterStore& parameters, const OptimizerConfig& config) {
  const Parameter& flat = parameters.flat();
  std::vector<OptimizedTensor> tensors;
  for (const ParameterEntry& entry : parameters.table().entries()) {
    tensors.push_back({entry.offset, entry.size(), entry.decays()});
  }
  Planned<Optimizer> optimizer(backend, config, flat, tensors);
  optimizer->train_only(tensors);
  optimizer->zero_moments();
  optimizer->set_peak_rate(0.1);
  const Values before = download(backend, flat.master);
  upload(backend, flat.grad, Values(before.rbegin(), before.rend()));
  optimizer->step(1, 0.1);
  Values change = download(backend, flat.master);
  for (size_t i = 0; i < change.size(); ++i) change[i] -= before[i];
  upload(backend, flat.master, before);
  return change;
}

// A classifier may pool its rows by their mean, which no model in pretraining does.
struct MeanTrial {
  MeanTrial(Arena& arena, Backend& backend, int64_t hidden)
      : op{arena.take_variable(backend.traits().dtype, 200, hidden), arena.take(DType::i32, 3, 1),
           arena.take_variable(backend.traits().dtype, 2, hidden)} {}

  void run(Backend& backend, const Report& report) const {
    for (const Tensor& given : {op.input.value, op.input.grad, op.output.value, op.output.grad}) {
      Values values(given.size());
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(child_key(2, i) % 255) / 128 - 1;
      upload(backend, given, values);
    }
    backend.upload(op.offsets, std::array<int32_t, 3>{0, 130, 197}.data());
    backend.forward(op);
    backend.backward(op);
    report("the mean of a sequence's rows", download(backend, op.output.value));
    report("the gradient of the mean of a sequence's rows", download(backend, op.input.grad));
  }

  MeanRows op;
};

void take_step(Backend& backend, const ModelDefinition& definition, Pooling pooling, const Report& report) {
  const ModelOptions options{
      .limits = kLimits, .observer = [&](Backend&, const Tensor& result, const std::string& place) {
        // A classifier's second total counts correct guesses, which a rounding may tip.
        report(place, download(backend, result.dtype == DType::f64 ? result.view(0, 1, 1) : result));
      }};
  Planned<ParameterStore> parameters(backend, definition);
  Planned<Model> model(backend, *parameters, options);
  backend.zero(parameters->flat().master);
  backend.zero(parameters->flat().grad);
  parameters->initialize_all(1);
  backend.refresh_weights(parameters->flat());
  model->reset_loss_sums();
  model->forward(make_batch(backend.traits().row_multiple), {.dropout = true, .loss_weights = {4, 4}});
  model->backward();
  for (const ParameterEntry& entry : parameters->table().entries()) {
    if (entry.name.ends_with("key.bias")) continue;  // always zero
    report("the gradient of " + entry.name, download(backend, entry.in(parameters->flat().grad)));
  }
  report("the optimizer's update", weight_change(backend, *parameters, {}));
  // Uncorrected, the second moment starts so small that every step is shortened.
  const OptimizerConfig stable{.kind = OptimizerConfig::Kind::stable_adamw, .bias_correction = false};
  report("StableAdamW's update", weight_change(backend, *parameters, stable));
  if (pooling == Pooling::mean) Planned<MeanTrial>(backend, definition.spec.hidden_size)->run(backend, report);
}

double relative_error(const Values& got, const Values& wanted) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    size += wanted[i] * wanted[i];
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

// It is BERT, with whatever `like` has that takes other ops or other kernels.
ModelDefinition small_model(const ModelSpec& like, bool attention_dropout) {
  // The longest sequence must outgrow a window. A query that saw only itself would have no gradient to compare.
  const auto own_reach = [](int32_t reach) {
    return reach == Attention::kWholeSequence ? reach : std::clamp(reach, 8, 64);
  };
  const std::vector<AttentionSpec> kinds = trial_attention(like);
  const int64_t head_size = like.hidden_size / kinds.front().heads;
  const int64_t heads = std::max<int64_t>(2, ceil_div(64, head_size));
  const int64_t hidden = heads * head_size;
  const ModelConfig config{.vocab_size = kVocabulary,
                           .hidden_size = hidden,
                           .num_hidden_layers = std::max<int64_t>(2, std::ssize(kinds)),
                           .num_attention_heads = heads,
                           .intermediate_size = 2 * hidden,
                           .max_position_embeddings = kLimits.length,
                           .hidden_act = like.activation,
                           .initializer_range = 1 / std::sqrt(hidden)};  // so that attention is far from uniform
  ModelDefinition model(config, pretraining_head());
  ModelSpec& spec = model.spec;
  spec.is_gated = like.is_gated;
  spec.norm_placement = like.norm_placement;
  spec.biases = like.biases;
  if (like.embeddings.position_table.empty()) spec.embeddings.position_table.clear();
  const auto where_used = [](double dropout) { return dropout > 0 ? 0.1 : 0; };
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    LayerSpec& layer = spec.layers[i];
    const AttentionSpec& kind = kinds[i % kinds.size()];
    layer.attention = {heads, attention_dropout ? where_used(kind.dropout) : 0, own_reach(kind.reach),
                       kind.rotary_theta};
    layer.attention_output_dropout = where_used(like.layers.front().attention_output_dropout);
    layer.feed_forward_dropout = where_used(like.layers.front().feed_forward_dropout);
    layer.gate_dropout = where_used(like.layers.front().gate_dropout);
  }
  return model;
}

}  // namespace

int check_ops_against_cpu(Backend& backend, const ModelSpec& like, bool attention_dropout) {
  const ModelDefinition model = small_model(like, attention_dropout);
  std::vector<Values> wanted;
  // One thread, since every rank of the host is here at once.
  on_the_cpu(1, backend.traits().row_multiple, [&](Backend& cpu) {
    take_step(cpu, model, like.heads.pooling,
              [&](const std::string&, Values result) { wanted.push_back(std::move(result)); });
  });

  const double bound = allowed_error(backend.traits());
  int compared = 0;
  take_step(backend, model, like.heads.pooling, [&](const std::string& place, const Values& result) {
    const double error = relative_error(result, wanted.at(compared++));
    if (error <= bound) return;
    fail(
        "{} disagrees with the CPU at {}: the relative error is {:.2g}, and {} is allowed. If other GPUs pass, this "
        "one is faulty; if none does, try precision=fp32 and report it. self_check=false skips this check",
        backend.traits().description, place, error, bound);
  });
  return compared;
}

}  // namespace bert
