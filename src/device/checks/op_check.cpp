#include "device/checks/op_check.h"

#include <array>
#include <cmath>

#include "backend/host_copy.h"
#include "core/random.h"
#include "data/packing.h"
#include "device/checks/cpu_reference.h"
#include "model/heads/heads.h"
#include "model/model.h"
#include "optim/optimizer.h"

namespace bert {
namespace {

constexpr int32_t kVocabulary = 211;
constexpr BatchLimits kLimits{.sequences = 4, .length = 130, .predictions = 17};

struct Result {
  std::string place;
  Values values;
};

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
Values weight_change(Backend& backend, const ParameterStore& parameters) {
  const Parameter& flat = parameters.flat();
  std::vector<OptimizedTensor> tensors;
  for (const ParameterEntry& entry : parameters.table().entries()) {
    tensors.push_back({entry.offset, entry.size(), entry.decays()});
  }
  const OptimizerConfig config;
  Planned<Optimizer> optimizer(backend, config, flat, tensors);
  optimizer->train_only(tensors);
  optimizer->zero_moments();
  const Values before = download(backend, flat.master);
  upload(backend, flat.grad, Values(before.rbegin(), before.rend()));
  optimizer->step(1, 0.1);
  Values change = download(backend, flat.master);
  for (size_t i = 0; i < change.size(); ++i) change[i] -= before[i];
  return change;
}

std::vector<Result> take_step(Backend& backend, const ModelDefinition& definition) {
  std::vector<Result> results;
  const ModelOptions options{
      .limits = kLimits, .observer = [&](Backend&, const Tensor& result, const std::string& place) {
        // A classifier's second total counts correct guesses, which a rounding may tip.
        results.push_back({place, download(backend, result.dtype == DType::f64 ? result.view(0, 1, 1) : result)});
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
    results.push_back({"the gradient of " + entry.name, download(backend, entry.in(parameters->flat().grad))});
  }
  results.push_back({"the optimizer's update", weight_change(backend, *parameters)});
  return results;
}

double relative_error(const Values& got, const Values& wanted) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    size += wanted[i] * wanted[i];
  }
  return std::sqrt(error / size);
}

}  // namespace

int check_ops_against_cpu(Backend& backend, int64_t head_size, Activation activation, bool attention_dropout) {
  const int64_t heads = std::max<int64_t>(2, ceil_div(64, head_size));
  const int64_t hidden = heads * head_size;
  const ModelConfig config{.vocab_size = kVocabulary,
                           .hidden_size = hidden,
                           .num_hidden_layers = 2,
                           .num_attention_heads = heads,
                           .intermediate_size = 2 * hidden,
                           .max_position_embeddings = kLimits.length,
                           .hidden_act = activation,
                           .attention_probs_dropout_prob = attention_dropout ? 0.1 : 0,
                           .initializer_range = 1 / std::sqrt(hidden)};  // so that attention is far from uniform
  const ModelDefinition model(config, pretraining_head());
  const std::vector<Result> got = take_step(backend, model);
  // One thread, since every rank of the host is here at once.
  const std::vector<Result> wanted =
      on_the_cpu(1, backend.traits().row_multiple, [&](Backend& cpu) { return take_step(cpu, model); });

  const double bound = allowed_error(backend.traits());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double error = relative_error(got[i].values, wanted[i].values);
    if (error <= bound) continue;
    fail(
        "{} disagrees with the CPU at {}: the relative error is {:.2g}, and {} is allowed. If other GPUs pass, this "
        "one is faulty; if none does, try precision=fp32 and report it. self_check=false skips this check",
        backend.traits().description, wanted[i].place, error, bound);
  }
  return narrow<int>(wanted.size());
}

}  // namespace bert
