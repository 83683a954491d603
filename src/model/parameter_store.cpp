#include "model/parameter_store.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "core/progress.h"
#include "core/random.h"

namespace bert {
namespace {

// Box-Muller: 64 random bits give two values.
std::array<float, 2> normal_pair(uint64_t bits, float deviation) {
  const float radius = deviation * std::sqrt(-2 * std::log(static_cast<float>((bits >> 32) + 1) * 0x1p-32F));
  const float angle = static_cast<float>(bits & 0xFFFFFFFF) * 0x1p-31F * std::numbers::pi_v<float>;
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

// A value beyond `cutoff` deviations is drawn again.
void fill_normal(std::vector<float>& values, uint64_t key, float deviation, float cutoff) {
  const int64_t count = std::ssize(values);
#pragma omp parallel for schedule(static)
  for (int64_t first = 0; first < count; first += 2) {
    const uint64_t bits = child_key(key, first);
    const std::array<float, 2> pair = normal_pair(bits, deviation);
    for (int64_t i = first; i < std::min(first + 2, count); ++i) {
      values[i] = pair[i - first];
      for (uint64_t draw = i - first; cutoff > 0 && std::abs(values[i]) > cutoff * deviation; draw += 2) {
        values[i] = normal_pair(child_key(bits, draw), deviation)[0];
      }
    }
  }
}

// The table of Vaswani et al. (2017), with sines and cosines in turn.
void fill_sinusoids(std::vector<float>& values, int64_t width) {
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t position = i / width;
    const int64_t channel = i % width;
    const double exponent = static_cast<double>(channel - channel % 2) / static_cast<double>(width);
    const double angle = static_cast<double>(position) / std::pow(10000.0, exponent);
    values[i] = static_cast<float>(channel % 2 == 0 ? std::sin(angle) : std::cos(angle));
  }
}

}  // namespace

ParameterStore::ParameterStore(Arena& arena, Backend& backend, const ModelDefinition& model)
    : backend_(backend), model_(model), table_(model) {
  const DeviceTraits& traits = backend.traits();
  flat_.master = arena.take(DType::f32, table_.flat_size(), 1);
  const bool has_copy = traits.dtype != DType::f32 && !traits.packs_weights;
  flat_.working = has_copy ? arena.take(traits.dtype, table_.flat_size(), 1) : flat_.master;
  flat_.grad = arena.take(DType::f32, table_.gradient_size(), 1);
  if (!traits.packs_weights) return;
  // Neighbours that are used as one take no more than their rooms together.
  for (const ParameterEntry& entry : table_.entries()) {
    if (entry.role == ParameterEntry::Role::matrix) {
      packed_[entry.name] = arena.take(traits.dtype, 2, Parameter::packed_size(entry.rows, entry.cols));
    }
  }
}

void ParameterStore::redefine(const ModelDefinition& model) {
  if (ParameterTable(model).flat_size() != table_.flat_size()) fail("a model was redefined with other tensors");
  model_ = model;
}

Parameter ParameterStore::get(const std::string& name, int64_t fused) const {
  ParameterEntry entry = table_.at(name);
  (entry.role == ParameterEntry::Role::matrix ? entry.rows : entry.cols) *= fused;
  return view_of(entry);
}

Parameter ParameterStore::padded_word_table() const {
  ParameterEntry entry = table_.at(spec().embeddings.word_table);
  entry.rows = round_up(entry.rows, Classify::kLogitAlignment);
  return view_of(entry);
}

Parameter ParameterStore::view_of(const ParameterEntry& entry) const {
  Parameter view{entry.in(flat_.master), entry.in(flat_.working), entry.gradient_in(flat_.grad)};
  if (const auto room = packed_.find(entry.name); room != packed_.end()) {
    view.packed = room->second.view(0, 2, Parameter::packed_size(entry.rows, entry.cols));
  }
  return view;
}

Parameter ParameterStore::bias_of(const std::string& prefix, int64_t fused) const {
  return table_.find(prefix + ".bias") != nullptr ? get(prefix + ".bias", fused) : Parameter();
}

Dense ParameterStore::dense(const std::string& prefix, int64_t fused) const {
  return {get(prefix + ".weight", fused), bias_of(prefix, fused)};
}

LayerNorm ParameterStore::layer_norm(const std::string& prefix, const Tensor& normalized,
                                     const Tensor& inverse_std) const {
  return {get(prefix + ".weight"), bias_of(prefix), static_cast<float>(spec().norm_epsilon), normalized, inverse_std};
}

void ParameterStore::initialize(const ParameterEntry& entry, uint64_t seed) const {
  std::vector<float> values(entry.size(), entry.role == ParameterEntry::Role::gain ? 1.0F : 0.0F);
  if (entry.role == ParameterEntry::Role::matrix) {
    uint64_t key = root_key(seed, RandomUse::weights);
    for (const char letter : entry.name) key = child_key(key, letter);
    const InitializerSpec& initializer = spec().initializer;
    fill_normal(values, key, static_cast<float>(initializer.deviation_of(entry.name)),
                static_cast<float>(initializer.cutoff));
  }
  const EmbeddingSpec& embeddings = spec().embeddings;
  const auto clear_row = [&](int64_t row) { std::fill_n(values.begin() + row * entry.cols, entry.cols, 0.0F); };
  if (entry.name == embeddings.word_table && embeddings.padding_token >= 0) clear_row(embeddings.padding_token);
  if (entry.name == embeddings.position_table) {
    if (embeddings.starts_with_sinusoids) fill_sinusoids(values, entry.cols);
    if (embeddings.positions_skip_padding) clear_row(embeddings.first_position_row - 1);
  }
  backend_.upload(entry.in(flat_.master), values.data());
  progress::tick();
}

void ParameterStore::initialize_all(uint64_t seed) const {
  for (const ParameterEntry& entry : table_.entries()) initialize(entry, seed);
}

}  // namespace bert
