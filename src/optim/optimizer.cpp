#include "optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace bert {
namespace {

bool has_trust_ratio(OptimizerConfig::Kind kind) {
  switch (kind) {
    case OptimizerConfig::Kind::lamb:
      return true;
    case OptimizerConfig::Kind::adamw:
    case OptimizerConfig::Kind::stable_adamw:
      return false;
  }
  fail("an optimizer is of no known kind");
}

}  // namespace

Optimizer::Optimizer(Arena& arena, Backend& backend, const OptimizerConfig& config, const Parameter& flat,
                     const std::vector<OptimizedTensor>& tensors)
    : backend_(backend), config_(config) {
  int64_t chunks = 0;
  for (const OptimizedTensor& tensor : tensors) chunks += ceil_div(tensor.size, UpdateChunk::kMaxSize);
  const FrozenBefore frozen = tensors.empty() ? FrozenBefore() : tensors.back().frozen_before;
  const int64_t moments = flat.grad.size() + frozen.gradients - frozen.moments;
  room_ = {.flat = flat,
           .first_moment = arena.take(DType::f32, moments, 1),
           .second_moment = arena.take(DType::f32, moments, 1),
           .chunks = arena.take(DType::u8, chunks, sizeof(UpdateChunk)),
           .segments = arena.take(DType::u8, std::ssize(tensors), sizeof(UpdateSegment)),
           .chunk_sums = arena.take(DType::f64, chunks, 2),
           .step_sizes = arena.take(DType::f32, std::ssize(tensors), 1),
           .grad_norm = arena.take(DType::f64, 1, 1),
           .beta1 = static_cast<float>(config.beta1),
           .beta2 = static_cast<float>(config.beta2),
           .one_minus_beta1 = static_cast<float>(1 - config.beta1),
           .one_minus_beta2 = static_cast<float>(1 - config.beta2),
           .epsilon = static_cast<float>(config.epsilon),
           .max_grad_norm = static_cast<float>(config.max_grad_norm),
           .is_stable = config.kind == OptimizerConfig::Kind::stable_adamw,
           // A tiny epsilon's square would round to 0, and a value that has had no gradient would give 0 / 0.
           .least_second_moment =
               std::max(static_cast<float>(config.epsilon * config.epsilon), std::numeric_limits<float>::min())};
}

void Optimizer::train_only(const std::vector<OptimizedTensor>& tensors) {
  std::vector<UpdateChunk> chunks;
  std::vector<UpdateSegment> segments;
  for (const OptimizedTensor& tensor : tensors) {
    const auto first_chunk = narrow<int32_t>(chunks.size());
    for (int64_t done = 0; done < tensor.size; done += UpdateChunk::kMaxSize) {
      const int64_t size = std::min<int64_t>(UpdateChunk::kMaxSize, tensor.size - done);
      chunks.push_back(
          {tensor.offset + done, narrow<int32_t>(size), narrow<int32_t>(segments.size()), tensor.frozen_before});
    }
    const float decay = tensor.decays ? static_cast<float>(config_.weight_decay) : 0;
    const bool trusted = has_trust_ratio(config_.kind) && decay != 0;
    segments.push_back({first_chunk, narrow<int32_t>(chunks.size()) - first_chunk, decay, trusted ? 1 : 0});
  }
  chunk_count_ = std::ssize(chunks);
  segment_count_ = std::ssize(segments);
  if (chunk_count_ > room_.chunks.rows || segment_count_ > room_.segments.rows) fail("more tensors than were planned");
  backend_.upload(room_.chunks.first_rows(chunk_count_), chunks.data());
  backend_.upload(room_.segments.first_rows(segment_count_), segments.data());
}

void Optimizer::zero_moments() const {
  backend_.zero(room_.first_moment);
  backend_.zero(room_.second_moment);
}

double Optimizer::step(int64_t count, double learning_rate, double loss_scale) const {
  const auto correction = [&](double beta) {
    return config_.bias_correction ? static_cast<float>(1 / (1 - std::pow(beta, static_cast<double>(count)))) : 1.0F;
  };
  Update op = room_;
  op.chunks = op.chunks.first_rows(chunk_count_);
  op.segments = op.segments.first_rows(segment_count_);
  op.learning_rate = static_cast<float>(learning_rate);
  op.first_correction = correction(config_.beta1);
  op.second_correction = correction(config_.beta2);
  op.loss_scale = static_cast<float>(loss_scale);
  backend_.update(op);
  double norm = 0;
  backend_.download(&norm, op.grad_norm);
  return norm;
}

}  // namespace bert
