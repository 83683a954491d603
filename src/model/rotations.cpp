#include "model/rotations.h"

#include <cmath>
#include <vector>

namespace bert {
namespace {

// [length, head_size]. Angle j of a position is position * theta^(-2j / head_size).
//
// The frequencies and the angles are rounded to fp32, as they were when the public models were trained. At position
// 8,000 that moves an angle by up to 0.0005.
std::vector<float> rotation_table(int64_t length, int64_t head_size, double theta) {
  const int64_t half = head_size / 2;
  std::vector<float> table(length * head_size);
  for (int64_t j = 0; j < half; ++j) {
    const double exponent = static_cast<float>(j) / static_cast<float>(half);
    const float frequency = 1 / static_cast<float>(std::pow(theta, exponent));
    for (int64_t position = 0; position < length; ++position) {
      const double angle = static_cast<float>(position) * frequency;
      table[position * head_size + j] = static_cast<float>(std::cos(angle));
      table[position * head_size + half + j] = static_cast<float>(std::sin(angle));
    }
  }
  return table;
}

}  // namespace

Rotations::Rotations(Arena& arena, const ModelSpec& spec, int64_t length) {
  for (const LayerSpec& layer : spec.layers) {
    const AttentionSpec& attention = layer.attention;
    if (!attention.is_rotated() || of(attention).present()) continue;
    tables_[{attention.rotary_theta, attention.heads}] =
        arena.take(DType::f32, length, spec.hidden_size / attention.heads);
  }
}

Tensor Rotations::of(const AttentionSpec& attention) const {
  const auto found = tables_.find({attention.rotary_theta, attention.heads});
  return found == tables_.end() ? Tensor() : found->second;
}

void Rotations::fill(Backend& backend) {
  if (std::exchange(is_filled_, true)) return;
  for (const auto& [key, table] : tables_) {
    backend.upload(table, rotation_table(table.rows, table.cols, key.first).data());
  }
}

}  // namespace bert
