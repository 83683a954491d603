#include "train/losses.h"

#include <algorithm>
#include <bit>

namespace bert {
namespace {

// A loss with no terms, as in a batch with no masked token, has a mean of 0.
double weight_of_one_term(const LossSpec& loss, const WorkCounts& counts) {
  const double terms = term_count(loss, counts);
  return terms > 1 ? 1 / terms : 1;
}

}  // namespace

void PooledLosses::add(const LossSums& more, const WorkCounts& of_batch) {
  sums.resize(more.size());
  for (size_t i = 0; i < more.size(); ++i) sums[i] += more[i];
  counts += of_batch;
}

double term_count(const LossSpec& loss, const WorkCounts& counts) {
  switch (loss.denominator) {
    case LossDenominator::sequences:
      return counts.sequences;
    case LossDenominator::masked_tokens:
      return counts.masked_tokens;
  }
  fail("the loss {} has no denominator", loss.name);
}

std::vector<float> loss_weights(const std::vector<LossSpec>& losses, const WorkCounts& counts, double loss_scale) {
  std::vector<float> weights;
  weights.reserve(losses.size());
  for (const LossSpec& loss : losses)
    weights.push_back(static_cast<float>(loss_scale * weight_of_one_term(loss, counts)));
  return weights;
}

LossSums sum_over_ranks(const World& world, const LossSums& mine) {
  std::vector<double> values;
  for (const LossSum& sum : mine) values.insert(values.end(), {sum.loss, sum.correct});
  world.sum(values);
  LossSums all;
  for (size_t i = 0; i < values.size(); i += 2) all.push_back({values[i], values[i + 1]});
  return all;
}

LossSums sum_in_fixed_order(const World& world, const std::vector<LossSum>& mine, size_t loss_count) {
  std::vector<std::vector<LossSum>> terms(loss_count);
  for (const std::vector<LossSum>& of_rank : world.gather(mine)) {
    for (size_t i = 0; i < of_rank.size(); ++i) terms[i % loss_count].push_back(of_rank[i]);
  }
  LossSums all(loss_count);
  for (size_t i = 0; i < loss_count; ++i) {
    // By their bits, which order a NaN too.
    std::ranges::sort(terms[i], {}, [](const LossSum& term) { return std::bit_cast<uint64_t>(term.loss); });
    for (const LossSum& term : terms[i]) all[i] += term;
  }
  return all;
}

Scores mean_scores(const std::vector<LossSpec>& losses, const LossSums& sums, const WorkCounts& counts,
                   bool has_sentence_rows) {
  Scores scores;
  for (size_t i = 0; i < losses.size(); ++i) {
    const double weight = weight_of_one_term(losses[i], counts);
    scores.parts.push_back({.name = losses[i].name,
                            .loss = sums[i].loss * weight,
                            .accuracy = sums[i].correct * weight,
                            .is_computed = has_sentence_rows || losses[i].rows != HeadRows::sentence});
  }
  return scores;
}

}  // namespace bert
