#include "model/model.h"

#include <algorithm>

#include "backend/op_limits.h"

namespace bert {
namespace {

// Writes an op's output again, if that takes no product.
void find_again_if_cheap(Backend& backend, const Op& op) {
  if (const auto* linear = std::get_if<Linear>(&op)) {
    if (linear->activation != Activation::none) backend.reactivate(*linear);
  } else if (const auto* norm = std::get_if<ResidualNorm>(&op)) {
    ResidualNorm from_stream = *norm;
    from_stream.input = {};
    backend.forward(from_stream);
  } else if (std::holds_alternative<Gate>(op) || std::holds_alternative<Drop>(op)) {
    backend.forward(op);
  }
}

}  // namespace

Model::Model(Arena& arena, Backend& backend, const ParameterStore& parameters, const ModelOptions& options)
    : backend_(backend),
      spec_(parameters.spec()),
      first_trained_stage_(parameters.table().first_trained_stage()),
      runner_(backend, options.observer),
      gradient_checkpointing_(options.gradient_checkpointing),
      buffers_(DeviceBatch::reserve(arena, backend.traits(), options.limits)),
      gradients_(LayerGradients::reserve(arena, backend.traits().dtype, parameters.spec(), buffers_)),
      embeddings_(arena, parameters, gradients_.stream),
      rotations_(arena, parameters.spec(), options.limits.length),
      heads_(parameters.model().head->make_layers(arena, {parameters, buffers_, options.max_logit_bytes})),
      loss_sums_(arena.take(DType::f64, std::ssize(heads_), 2)) {
  const ModelSpec& spec = parameters.spec();
  const DType dtype = backend.traits().dtype;
  const int64_t last = spec.layer_count() - 1;

  stages_.push_back({"the embeddings"});
  LayerActivations shared;  // what backward computes again needs only one buffer for all layers but the last
  for (int64_t index = 0; index <= last; ++index) {
    const bool is_pruned = index == last && !parameters.model().head->reads_all_rows(spec);
    const LayerActivations saved =
        LayerActivations::reserve(arena, dtype, spec, buffers_.rows(), is_pruned ? buffers_.kept() : buffers_.rows(),
                                  index == last ? LayerActivations() : shared);
    if (gradient_checkpointing_) {
      shared = saved.without_checkpoint(spec);
    } else if (backend.traits().recompute_gelu) {
      shared = saved.cheap_to_find_again(spec);
    }
    const Variable input = index == 0 ? embeddings_.output() : layers_.back().output();
    const Tensor stream = index == 0 ? Tensor() : layers_.back().stream();
    layers_.emplace_back(arena, parameters, index, is_pruned ? EncoderLayer::Rows::kept : EncoderLayer::Rows::all,
                         input, saved, gradients_, rotations_.of(spec.layers[index].attention), stream);
    stages_.push_back({fmt::format("layer {}", index)});
  }
  stages_.push_back({"the heads"});

  // More heads need more working space on some back ends, and wider ones on others, so every layer is asked.
  int64_t scratch_bytes = 0;
  for (const LayerSpec& layer : spec.layers) {
    const ScratchShape shape{.rows = std::max(buffers_.rows(), buffers_.kept()),
                             .hidden = spec.hidden_size,
                             .widest_linear = std::max(gradients_.wide.cols, 3 * spec.embeddings.width),
                             .heads = layer.attention.heads,
                             .length = options.limits.length,
                             .classes = parameters.model().head->scores_per_row(spec)};
    scratch_bytes = std::max(scratch_bytes, backend.scratch_bytes(shape));
  }
  scratch_ = arena.take(DType::u8, scratch_bytes, 1);
}

LossSums Model::loss_sums() const {
  LossSums sums(heads_.size());
  backend_.download(sums.data(), loss_sums_);
  return sums;
}

void Model::lay_out_stages(const DeviceBatch& batch, const ForwardOptions& options) {
  for (Stage& stage : stages_) stage.ops.clear();
  embeddings_.append_ops(stages_.front().ops, batch, options);
  for (size_t i = 0; i < layers_.size(); ++i) layers_[i].append_ops(stages_[i + 1].ops, batch, options);
  for (int64_t loss = 0; loss < std::ssize(heads_); ++loss) {
    if (!heads_[loss]) continue;
    const float weight = options.loss_weights.empty() ? 0 : options.loss_weights.at(loss);
    heads_[loss]->append_ops(stages_.back().ops, layers_.back().output(), batch, options, weight,
                             loss_sums_.row_range(loss, 1));
  }
}

std::vector<Op> Model::list_ops(const MicroBatchCounts& size) {
  lay_out_stages(buffers_.sized_for(size, backend_.traits().row_multiple), {.dropout = true});
  std::vector<Op> ops;
  for (const Stage& stage : stages_) ops.insert(ops.end(), stage.ops.begin(), stage.ops.end());
  return ops;
}

void Model::forward(const PackedBatch& batch, const ForwardOptions& options) {
  const ProfiledRange range(backend_, "forward");
  const DeviceBatch uploaded = buffers_.upload(backend_, batch);
  const auto padding_token = narrow<int32_t>(spec_.embeddings.padding_token);
  if (spec_.embeddings.positions_skip_padding && std::ranges::count(batch.tokens, padding_token) > 0) {
    backend_.upload(uploaded.positions, positions_without(padding_token, batch).data());
  }
  rotations_.fill(backend_);
  for (const std::unique_ptr<HeadLayers>& head : heads_) {
    if (head && !options.predicts) head->upload_targets(backend_, batch);
  }
  lay_out_stages(uploaded, options);
  backend_.use_scratch(scratch_);
  for (const Stage& stage : stages_) runner_.forward(stage.ops, stage.name);
}

void Model::restore_activations(int64_t layer) const {
  if (!gradient_checkpointing_ && !backend_.traits().recompute_gelu) return;
  const Stage& stage = stages_[layer + 1];
  // The layer's input is the output of the op that ends the layer before it.
  const auto restore_input = [&] {
    if (layer > 0) find_again_if_cheap(backend_, stages_[layer].ops.back());
  };
  // The last layer has buffers of its own. The one before it was the last to write the shared ones, and so has lost
  // only its input, whose buffer is also its output's.
  if (layer + 1 == spec_.layer_count()) return;
  if (layer + 2 < spec_.layer_count()) {
    if (gradient_checkpointing_) {
      restore_input();
      runner_.forward(stage.ops, stage.name);
    } else {
      for (const Op& op : std::span(stage.ops).first(stage.ops.size() - 1)) find_again_if_cheap(backend_, op);
    }
  }
  restore_input();
}

void Model::backward(const GradientListener& listener) const {
  const ProfiledRange range(backend_, "backward");
  runner_.backward(stages_.back().ops, stages_.back().name);
  for (int64_t i = spec_.layer_count() - 1; i >= 0 && i + 1 >= first_trained_stage_; --i) {
    const Stage& stage = stages_[i + 1];
    restore_activations(i);
    runner_.backward(stage.ops, stage.name);
    if (const Tensor key_bias_grad = layers_[i].key_bias_grad(); key_bias_grad.present()) backend_.zero(key_bias_grad);
    // The gradient of shared weights is complete only when backward has been through the first layer that has them.
    if (listener && !spec_.shares_weights_with_previous(i)) listener(layers_[i].first_gradient());
  }
  if (first_trained_stage_ == 0) runner_.backward(stages_.front().ops, stages_.front().name);
  if (listener) listener(0);
}

void validate_ops(Backend& backend, const ParameterStore& parameters, const ModelOptions& options) {
  Arena dry;
  Model model(dry, backend, parameters, options);
  for (const Op& op : model.list_ops(options.limits.largest())) validate(op, backend.traits());
}

}  // namespace bert
