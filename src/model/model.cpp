#include "model/model.h"

#include <algorithm>

namespace bert {

Model::Model(Arena& arena, Backend& backend, const ParameterStore& parameters, const ModelOptions& options)
    : backend_(backend),
      runner_(backend, options.observer),
      gradient_checkpointing_(options.gradient_checkpointing),
      room_(DeviceBatch::reserve(arena, backend.traits(), options.limits)),
      gradients_(LayerGradients::reserve(arena, backend.traits().dtype, parameters.config(), room_)),
      embeddings_(arena, parameters, gradients_.stream),
      totals_(arena.take(DType::f64, 2, 2)),
      heads_(make_heads(arena, parameters, room_, totals_)) {
  const ModelConfig& config = parameters.config();
  const DType dtype = backend.traits().dtype;
  const int64_t last = config.num_hidden_layers - 1;

  stages_.push_back({"the embeddings"});
  LayerActivations saved;
  for (int64_t index = 0; index <= last; ++index) {
    // What backward computes again needs only one buffer for all layers.
    if (index == last) {
      saved = LayerActivations::reserve(arena, dtype, config, room_.rows(), room_.kept(), {});
    } else if (index == 0 || !gradient_checkpointing_) {
      const Tensor shared = backend.traits().recompute_gelu ? saved.activated : Tensor{};
      saved = LayerActivations::reserve(arena, dtype, config, room_.rows(), room_.rows(), shared);
    }
    const Variable input = index == 0 ? embeddings_.output() : layers_.back().output();
    const auto rows = index == last ? EncoderLayer::Rows::kept : EncoderLayer::Rows::all;
    layers_.emplace_back(arena, parameters, index, rows, input, saved, gradients_);
    stages_.push_back({fmt::format("layer {}", index)});
  }
  stages_.push_back({"the heads"});

  const ScratchShape shape{.rows = std::max(room_.rows(), room_.kept()),
                           .hidden = config.hidden_size,
                           .widest_linear = std::max(gradients_.wide.cols, 3 * config.embedding_width()),
                           .heads = config.num_attention_heads,
                           .length = options.limits.length,
                           .classes = config.scores_per_row()};
  scratch_ = arena.take(DType::u8, backend.scratch_bytes(shape), 1);
}

LossTotals Model::totals() const {
  LossTotals totals;
  backend_.download(&totals, totals_);
  return totals;
}

void Model::lay_out_stages(const DeviceBatch& batch, const ForwardOptions& pass) {
  for (Stage& stage : stages_) stage.ops.clear();
  embeddings_.append_ops(stages_.front().ops, batch, pass);
  for (size_t i = 0; i < layers_.size(); ++i) layers_[i].append_ops(stages_[i + 1].ops, batch, pass);
  for (const auto& head : heads_) head->append_ops(stages_.back().ops, layers_.back().output(), batch, pass);
}

std::vector<Op> Model::list_ops(const MicroBatchCounts& size) {
  lay_out_stages(room_.sized_for(size, backend_.traits().row_multiple), {.dropout = true});
  std::vector<Op> ops;
  for (const Stage& stage : stages_) ops.insert(ops.end(), stage.ops.begin(), stage.ops.end());
  return ops;
}

void Model::forward(const PackedBatch& batch, const ForwardOptions& pass) {
  const ProfiledRange range(backend_, "forward");
  lay_out_stages(room_.upload(backend_, batch), pass);
  backend_.use_scratch(scratch_);
  for (const Stage& stage : stages_) runner_.forward(stage.ops, stage.name);
}

void Model::backward(const GradientListener& listener) const {
  const ProfiledRange range(backend_, "backward");
  runner_.backward(stages_.back().ops, stages_.back().name);
  for (size_t i = layers_.size(); i-- > 0;) {
    const Stage& stage = stages_[i + 1];
    // The last layer has buffers of its own, and the one before it wrote the shared ones last.
    const bool overwritten = i + 2 < layers_.size();
    if (overwritten && gradient_checkpointing_) {
      runner_.forward(stage.ops, stage.name);
    } else if (overwritten && backend_.traits().recompute_gelu) {
      for (const Op& op : stage.ops) {
        const auto* linear = std::get_if<Linear>(&op);
        if (linear != nullptr && linear->activation != Activation::none) backend_.reactivate(*linear);
      }
    }
    runner_.backward(stage.ops, stage.name);
    backend_.zero(layers_[i].key_bias_grad());
    const bool is_shared = i > 0 && layers_[i - 1].first_parameter() == layers_[i].first_parameter();
    if (listener && !is_shared) listener(layers_[i].first_parameter());
  }
  runner_.backward(stages_.front().ops, stages_.front().name);
  if (listener) listener(0);
}

}  // namespace bert
