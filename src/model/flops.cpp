#include "model/flops.h"

#include <array>

namespace bert {
namespace {

constexpr std::array kWorkCounts = {&WorkCounts::sequences, &WorkCounts::tokens, &WorkCounts::squared_lengths,
                                    &WorkCounts::masked_tokens, &WorkCounts::local_pairs};

}  // namespace

WorkCounts WorkCounts::of_sequence(int64_t length, int64_t masked, const AttentionSpec& local) {
  return {1, static_cast<double>(length), static_cast<double>(length * length), static_cast<double>(masked),
          static_cast<double>(local.pairs(length))};
}

WorkCounts& WorkCounts::operator+=(const WorkCounts& more) {
  for (const auto count : kWorkCounts) this->*count += more.*count;
  return *this;
}

WorkCounts WorkCounts::times(double factor) const {
  WorkCounts scaled = *this;
  for (const auto count : kWorkCounts) scaled.*count *= factor;
  return scaled;
}

double training_flops(const ModelDefinition& model, const ParameterTable& table, const WorkCounts& work) {
  const ModelSpec& spec = model.spec;
  const auto hidden = static_cast<double>(spec.hidden_size);
  const auto inner = static_cast<double>(spec.intermediate_size);
  double multiplies = 0;
  // Backward has two products of the size of each one in forward: for the input, and for the weight.
  const auto add = [&](int64_t stage, const std::string& weight, double in_forward) {
    multiplies += in_forward * (stage < table.first_trained_stage() ? 1 : table.has_gradient(weight) ? 3 : 2);
  };
  if (const EmbeddingSpec& embeddings = spec.embeddings; !embeddings.projection.empty()) {
    add(0, embeddings.projection + ".weight", static_cast<double>(embeddings.width) * hidden * work.tokens);
  }
  for (int64_t stage = 1; stage <= spec.layer_count(); ++stage) {
    const LayerNames& names = spec.layers[stage - 1].names;
    const bool is_pruned = stage == spec.layer_count() && !model.head->reads_all_rows(spec);
    const double rows = is_pruned ? work.masked_tokens + work.sequences : work.tokens;
    add(stage, names.query + ".weight", 3 * hidden * hidden * work.tokens);
    multiplies +=
        2 * hidden * work.pairs(spec.layers[stage - 1].attention) * (stage < table.first_trained_stage() ? 1 : 3);
    add(stage, names.attention_output + ".weight", hidden * hidden * rows);
    add(stage, names.intermediate + ".weight", (spec.is_gated ? 2 : 1) * hidden * inner * rows);
    add(stage, names.output + ".weight", hidden * inner * rows);
  }
  add(spec.layer_count() + 1, spec.embeddings.word_table,
      model.head->multiplies_per_masked_token(spec) * work.masked_tokens);
  return 2 * multiplies;  // with an add each
}

SequenceCost::SequenceCost(const ModelDefinition& model) : local_(model.spec.local_attention()) {
  const ParameterTable table(model);
  for (const auto count : kWorkCounts) {
    WorkCounts one;
    one.*count = 1;
    flops_of_one_.*count = training_flops(model, table, one);
  }
}

double SequenceCost::flops(const WorkCounts& work) const {
  double sum = 0;
  for (const auto count : kWorkCounts) sum += flops_of_one_.*count * work.*count;
  return sum;
}

}  // namespace bert
