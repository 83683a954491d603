#include "tasks/finetuning_task.h"

#include <numeric>

#include "core/shuffle.h"

namespace bert {
namespace {

constexpr int64_t kBlockSamples = 64;

}  // namespace

void FinetuningTask::set_samples(Samples training, Samples held_out) {
  training_ = std::move(training);
  held_out_ = std::move(held_out);
  // Files are often sorted by topic or by label, and a block's samples are served near each other.
  order_.resize(training_.size());
  std::iota(order_.begin(), order_.end(), 0);
  shuffle(order_, 0);

  Checksum checksum;
  BatchLimits limits{.sentence_task =
                         std::ranges::count(definition_.head->losses(), HeadRows::sentence, &LossSpec::rows) > 0};
  for (const Samples* samples : {&training_, &held_out_}) {
    for (int64_t i = 0; i < samples->size(); ++i) {
      const Sample sample = (*samples)[i];
      limits.length = std::max<int64_t>(limits.length, sample.length());
      limits.predictions = std::max<int64_t>(limits.predictions, sample.masked_count());
      if (samples == &training_) checksum.add(sample.record().data(), sample.record().size_bytes());
    }
  }
  const std::string count = fmt::format("{} sequences", training_.size());
  summary_ = {training_.size(), count, fmt::format("{}, {}", count, checksum.hex()), limits};
}

std::vector<int64_t> FinetuningTask::block_sizes() const {
  std::vector<int64_t> sizes;
  for (int64_t left = training_.size(); left > 0; left -= kBlockSamples) sizes.push_back(std::min(left, kBlockSamples));
  return sizes;
}

Samples FinetuningTask::read_block(int64_t block, uint64_t /*epoch_key*/) const {
  Samples samples;
  const int64_t end = std::min((block + 1) * kBlockSamples, training_.size());
  for (int64_t i = block * kBlockSamples; i < end; ++i) samples.add(training_[order_[i]], 0);
  return samples;
}

std::optional<NamedValues> FinetuningTask::evaluate(Evaluator& evaluator, bool is_last) {
  const auto scores = evaluator.predict(held_out_);
  if (!scores) return std::nullopt;
  const Judgement judgement = scores->empty() ? Judgement() : judge(*scores);
  if (!is_last) return judgement.scores;
  evaluator.world().on_root([&] {
    Json results = Json::object();
    for (const auto& [name, value] : judgement.scores) {
      results[name] = name.ends_with("total") ? Json(static_cast<int64_t>(value)) : Json(value);
    }
    results.update(judgement.remarks);
    result_files_.write(evaluator.parameters(), judgement.predictions, results);
  });
  return judgement.scores;
}

}  // namespace bert
