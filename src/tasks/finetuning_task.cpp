#include "tasks/finetuning_task.h"

#include <cmath>
#include <numeric>

#include "core/shuffle.h"
#include "core/text.h"

namespace bert {
namespace {

constexpr int64_t kBlockSamples = 64;

}  // namespace

void FinetuningTask::set_samples(Samples training, Samples held_out, std::string_view targets) {
  training_ = std::move(training);
  held_out_ = std::move(held_out);
  // Files are often sorted by topic or by label, and a block's samples are served near each other.
  order_.resize(training_.size());
  std::iota(order_.begin(), order_.end(), 0);
  shuffle(order_, 0);

  Checksum checksum;
  if (!targets.empty()) checksum.add(targets.data(), targets.size());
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

void FinetuningTask::rank_by(const std::string& score, const KeyValues& task_keys) {
  // Which scores there are depends on the data, and not on the predictions.
  std::vector<Values> zeros;
  Checksum checksum;
  for (int64_t i = 0; i < held_out_.size(); ++i) {
    const Sample sample = held_out_[i];
    const int64_t rows = summary_.limits.sentence_task ? 1 : sample.masked_count();
    zeros.emplace_back(rows * definition_.head->scores_per_row(definition_.spec));
    checksum.add(sample.record().data(), sample.record().size_bytes());
  }
  // Scores compare only if they were measured against the same answers, by the same rules.
  std::string rules = json_line(held_out_truth());
  for (const KeyValue& key : task_keys) rules += key.name == "best_by" ? "" : json_line(key.value);
  checksum.add(rules.data(), rules.size());
  std::vector<std::string> known;
  for (const auto& [name, value] : zeros.empty() ? NamedValues() : judge(zeros).scores) {
    if (name.ends_with("total") || name.ends_with("thresh")) continue;
    known.push_back(flat_score_name(name));
    if (score != known.back() && score != "eval_" + known.back()) continue;
    summary_.ranking = {name, /*prefers_low=*/name == "mse"};
    summary_.held_out = fmt::format("{} on {}", name, checksum.hex());
    return;
  }
  if (known.empty())
    reject("best_by is '{}', but nothing is scored. Give eval_data with labels, or pass best_by=null", score);
  reject("best_by is '{}', which is no score of this task. Use one of: {}", score, shortened(join(known, ", "), 400));
}

std::optional<NamedValues> FinetuningTask::evaluate(Evaluator& evaluator) {
  const auto scores = evaluator.predict(held_out_);
  if (!scores) return std::nullopt;
  latest_ = scores->empty() ? Judgement() : judge(*scores);
  return latest_.scores;
}

Json FinetuningTask::scores_as_json(const NamedValues& scores) {
  Json json = Json::object();
  for (const auto& [name, value] : scores) {
    json[flat_score_name(name)] = name.ends_with("total") ? Json(static_cast<int64_t>(value)) : Json(value);
  }
  return json;
}

void FinetuningTask::write_results(Evaluator& evaluator, int64_t step, double epochs) const {
  evaluator.world().on_root([&] {
    Json results = scores_as_json(latest_.scores);
    if (summary_.ranking.is_set()) {
      results.update({{"best_by", flat_score_name(summary_.ranking.score)},
                      {"best_step", step},
                      {"best_epoch", std::round(100 * epochs) / 100}});
    }
    results.update(latest_.remarks);
    result_files_.write(evaluator.parameters(), latest_.predictions, results);
  });
}

}  // namespace bert
