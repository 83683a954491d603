#include "device/checks/layer_trial.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "backend/host_copy.h"
#include "backend/op_runner.h"
#include "core/random.h"
#include "core/shuffle.h"
#include "data/packing.h"
#include "model/heads/heads.h"

namespace bert {
namespace {

// With a deviation of 1, and so few bits that every precision holds it exactly.
float random_value(uint64_t key, int64_t index) {
  return static_cast<float>(static_cast<int>(child_key(key, index) % 223) - 111) / 64;
}

// The processor's work grows with the square of a length, so a longer sequence has only one full original.
constexpr int64_t kLongestWithTwoOriginals = 1024;

// The trial's layers, with as little around them as a parameter table allows.
ModelDefinition trial_layers_of(ModelConfig model) {
  const std::vector<AttentionSpec> kinds = trial_attention(model.spec());
  model.num_hidden_layers = std::ssize(kinds);
  model.vocab_size = model.max_position_embeddings = 1;
  ModelDefinition definition(model, span_head());
  for (size_t i = 0; i < kinds.size(); ++i) definition.spec.layers[i].attention = kinds[i];
  return definition;
}

BatchLimits limits_of(const RepeatedBatch& batch) {
  return {.sequences = std::ssize(batch.originals),
          .length = std::ranges::max(batch.lengths),
          .sentence_task = false,
          .tokens = batch.tokens()};
}

}  // namespace

RepeatedBatch RepeatedBatch::like(const MicroBatchCounts& size, int64_t full_length) {
  // Sequences that are cut short make up the tokens missing from a full micro-batch. An odd cut ends inside attention's
  // tiles.
  const int64_t may_be_cut = size.sequences - 1;
  const int64_t missing =
      std::clamp<int64_t>(size.sequences * full_length - size.tokens, 0, may_be_cut * (full_length - 1));
  const int64_t cut =
      missing == 0 ? 1 : std::min(full_length - 1, std::max(ceil_div(missing, may_be_cut), full_length * 3 / 8) | 1);
  RepeatedBatch batch;
  const auto add = [&](int64_t copies, int64_t length) {
    if (copies == 0) return;
    batch.originals.insert(batch.originals.end(), copies, narrow<int32_t>(batch.lengths.size()));
    batch.lengths.push_back(narrow<int32_t>(length));
  };
  const int64_t whole = size.sequences - ceil_div(missing, cut);
  const int64_t of_second = full_length <= kLongestWithTwoOriginals ? whole / 2 : 0;
  add(whole - of_second, full_length);
  add(of_second, full_length);
  add(missing / cut, full_length - cut);
  add(missing % cut > 0 ? 1 : 0, full_length - missing % cut);
  // In no regular order, so that a kernel that reads the wrong sequence is caught.
  shuffle(batch.originals, 0);
  return batch;
}

RepeatedBatch RepeatedBatch::of_one_original(int64_t sequences, int64_t length) {
  return {{narrow<int32_t>(length)}, std::vector<int32_t>(sequences, 0)};
}

RepeatedBatch RepeatedBatch::one_of_each() const {
  RepeatedBatch batch{lengths, std::vector<int32_t>(lengths.size())};
  std::iota(batch.originals.begin(), batch.originals.end(), 0);
  return batch;
}

int64_t RepeatedBatch::copies_of(int32_t original) const { return std::ranges::count(originals, original); }

int64_t RepeatedBatch::tokens() const {
  return std::transform_reduce(originals.begin(), originals.end(), int64_t{0}, std::plus(),
                               [&](int32_t original) { return lengths[original]; });
}

std::vector<AttentionSpec> trial_attention(const ModelSpec& spec) {
  std::vector<AttentionSpec> kinds;
  for (const LayerSpec& layer : spec.layers) {
    const auto is_alike = [&](const AttentionSpec& kind) {
      return kind.heads == layer.attention.heads && kind.reach == layer.attention.reach;
    };
    if (std::ranges::none_of(kinds, is_alike)) kinds.push_back(layer.attention);
  }
  if (spec.is_pre_norm() && kinds.size() == 1 && spec.layer_count() > 1) kinds.push_back(spec.layers[1].attention);
  return kinds;
}

LayerTrial::LayerTrial(Arena& arena, Backend& backend, const ModelConfig& model, const RepeatedBatch& largest)
    : backend_(backend),
      memory_(arena.take(DType::u8, 0, 1)),
      parameters_(arena, backend, trial_layers_of(model)),
      room_(DeviceBatch::reserve(arena, backend.traits(), limits_of(largest))),
      gradients_(LayerGradients::reserve(arena, backend.traits().dtype, parameters_.spec(), room_)),
      input_{arena.take(backend.traits().dtype, room_.rows(), model.hidden_size), gradients_.stream},
      sources_(arena.take_variable(backend.traits().dtype, largest.one_of_each().tokens(), model.hidden_size)),
      rotations_(arena, parameters_.spec(), limits_of(largest).length) {
  const ModelSpec& spec = parameters_.spec();
  const DType dtype = backend.traits().dtype;
  const BatchLimits limits = limits_of(largest);
  // cuDNN works as if every sequence had the full length.
  const int64_t scratch_rows =
      std::max(room_.rows(), backend.traits().uses_cudnn ? limits.sequences * limits.length : 0);
  int64_t scratch_bytes = 0;
  for (int64_t index = 0; index < spec.layer_count(); ++index) {
    const AttentionSpec& attention = spec.layers[index].attention;
    const auto saved = LayerActivations::reserve(arena, dtype, spec, room_.rows(), room_.rows(), {});
    // Each layer keeps its gradient of Q, K and V, where a fault in attention shows most clearly.
    LayerGradients gradients = gradients_;
    if (index > 0) gradients.wide = arena.take(dtype, gradients.wide.rows, gradients.wide.cols);
    const Variable input = index == 0 ? input_ : layers_.back().output();
    const Tensor stream = index == 0 ? Tensor() : layers_.back().stream();
    layers_.emplace_back(arena, parameters_, index, EncoderLayer::Rows::all, input, saved, gradients,
                         rotations_.of(attention), stream);
    const ScratchShape shape{.rows = scratch_rows,
                             .hidden = model.hidden_size,
                             .widest_linear = gradients.wide.cols,
                             .heads = attention.heads,
                             .length = limits.length};
    scratch_bytes = std::max(scratch_bytes, backend.scratch_bytes(shape));
  }
  scratch_ = arena.take(DType::u8, scratch_bytes, 1);
  const auto address = [](const Tensor& tensor) { return reinterpret_cast<intptr_t>(tensor.data); };
  memory_.rows = address(scratch_) + scratch_bytes - address(memory_);
}

void LayerTrial::draw_weights() const {
  using Role = ParameterEntry::Role;
  const Parameter& flat = parameters_.flat();
  std::vector<float> values(flat.master.size());
  for (const ParameterEntry& entry : parameters_.table().entries()) {
    // Every product keeps its input's size, so that attention is far from uniform.
    const float deviation = entry.role == Role::matrix ? 1 / std::sqrt(static_cast<float>(entry.cols)) : 0.2F;
    for (int64_t i = entry.offset; i < entry.offset + entry.size(); ++i) {
      values[i] = (entry.role == Role::gain ? 1.0F : 0.0F) + deviation * random_value(1, i);
    }
  }
  backend_.zero(memory_);
  backend_.upload(flat.master, values.data());
  backend_.refresh_weights(flat);
}

void LayerTrial::load(const RepeatedBatch& batch, const std::vector<double>& weights) {
  // A token's id is its row among the sources. A sample's slot decides its dropout, so copies share their original's.
  Samples originals;
  Values inputs, output_grads;
  const int64_t width = sources_.value.cols;
  for (size_t original = 0; original < batch.lengths.size(); ++original) {
    std::vector<int32_t> rows(batch.lengths[original]);
    std::iota(rows.begin(), rows.end(), narrow<int32_t>(std::ssize(inputs) / width));
    originals.add(rows, std::vector<int32_t>(rows.size()), {}, {}, 0);
    for (int64_t i = rows.front() * width; i < (rows.back() + 1) * width; ++i) {
      inputs.push_back(random_value(2, i));
      output_grads.push_back(random_value(3, i) * (weights.empty() ? 1 : weights[original]));
    }
  }
  upload(backend_, sources_.value.first_rows(std::ssize(inputs) / width), inputs);
  upload(backend_, sources_.grad.first_rows(std::ssize(inputs) / width), output_grads);

  Samples copies;
  for (const int32_t original : batch.originals) copies.add(originals[original], original);
  std::vector<Sample> micro_batch;
  micro_batch.reserve(copies.size());
  for (int64_t i = 0; i < copies.size(); ++i) micro_batch.push_back(copies[i]);
  PackedBatch packed;
  pack(micro_batch, {.step_key = 4, .sentence_task = false, .row_multiple = backend_.traits().row_multiple}, packed);
  batch_ = room_.upload(backend_, packed);
  ops_.clear();
  rotations_.fill(backend_);
  for (const EncoderLayer& layer : layers_) layer.append_ops(ops_, batch_, {.dropout = true});
  backend_.forward(GatherRows{sources_, batch_.tokens, input_.first_rows(batch_.rows())});
}

void LayerTrial::run() const {
  const OpRunner runner(backend_, {});
  backend_.use_scratch(scratch_);
  runner.forward(ops_, "a trial layer");
  backend_.forward(
      GatherRows{{sources_.grad}, batch_.tokens, {layers_.back().output().grad.first_rows(batch_.rows())}});
  runner.backward(ops_, "a trial layer");
}

std::string LayerTrial::place_of(size_t layer) const {
  if (layers_.size() == 1) return "";
  const bool is_local = parameters_.spec().layers[layer].attention.has_window();
  return fmt::format(" in layer {} ({})", layer, is_local ? "local" : "global");
}

std::vector<NamedTensor> LayerTrial::outputs() const {
  std::vector<NamedTensor> outputs;
  outputs.reserve(layers_.size());
  for (size_t i = 0; i < layers_.size(); ++i) {
    outputs.push_back({"the output" + place_of(i), layers_[i].output().value.first_rows(batch_.rows())});
  }
  return outputs;
}

// In the order in which backward finds them.
std::vector<NamedTensor> LayerTrial::token_gradients() const {
  std::vector<NamedTensor> gradients = {{"the gradient of the input", std::get<Linear>(ops_.front()).input.grad}};
  for (const Op& op : ops_) {
    const auto* attention = std::get_if<Attention>(&op);
    if (attention == nullptr) continue;
    gradients.push_back({"the gradient of Q, K and V" + place_of(gradients.size() - 1), attention->qkv.grad});
  }
  std::ranges::reverse(gradients);
  return gradients;
}

std::vector<NamedTensor> LayerTrial::parameter_gradients() const {
  std::vector<NamedTensor> gradients;
  for (const ParameterEntry& entry : parameters_.table().entries()) {
    const Tensor gradient = entry.in(parameters_.flat().grad);
    const bool is_of_layer =
        entry.part == ModelPart::encoder && entry.gradient_offset() >= layers_.front().first_gradient();
    const auto is_key_bias = [&](const EncoderLayer& layer) { return gradient.data == layer.key_bias_grad().data; };
    if (is_of_layer && std::ranges::none_of(layers_, is_key_bias)) {
      gradients.push_back({"the gradient of " + entry.name, gradient});
    }
  }
  return gradients;
}

}  // namespace bert
