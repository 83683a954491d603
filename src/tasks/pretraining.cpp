#include "tasks/pretraining.h"

#include <algorithm>
#include <deque>
#include <memory>

#include "core/log.h"
#include "core/text.h"
#include "tasks/shard_sets.h"
#include "train/losses.h"

namespace bert {
namespace {

void warn_of_own_masks(const PhaseConfig& phase, const Dataset& data, const DataSource& source) {
  const Shard* premasked = data.find_shard(is_premasked);
  if (phase.mask_shares.are_usual() || premasked == nullptr) return;
  log::warn(
      "{}: {} is pre-masked, so the phase's mlm_probability, mask_replace_prob and random_replace_prob have no effect "
      "on it. Use shards from bert_data encode, or remove those keys",
      source.place, premasked->path.string());
}

Mixture mixture_of(const DataSource& data, const std::vector<Dataset>& datasets) {
  Mixture mixture;
  for (size_t i = 0; i < datasets.size(); ++i) {
    const Dataset& dataset = datasets[i];
    mixture.sources.push_back({.samples = &dataset,
                               .epoch_positions = dataset.rows(),
                               .fingerprint = dataset.fingerprint(),
                               .name = data.sets()[i].name,
                               .share = data.sets()[i].share,
                               .description = fmt::format("{} in {}", dataset.describe_size(),
                                                          counted(std::ssize(dataset.shards()), "shard"))});
  }
  return mixture;
}

// But for its limits.
Task::Summary summary_of(const Mixture& mixture) {
  Task::Summary summary{.ranking_loss = "mlm_loss"};
  std::vector<std::string> names;
  for (const Mixture::Source& source : mixture.sources) {
    summary.samples += source.epoch_positions;
    names.push_back(source.name);
  }
  const Mixture::Source& first = mixture.sources.front();
  summary.description =
      mixture.has_names() ? "a mixture of " + counted(std::ssize(names), "source") : first.description;
  summary.fingerprint = mixture.has_names() ? "a mixture of " + join(names, ", ") : first.fingerprint;
  return summary;
}

class Pretraining final : public Task {
 public:
  Pretraining(const World& world, const Config& config, const PhaseConfig& phase)
      : phase_(phase),
        train_(open_shards(world, config, phase, phase.train_data, phase.sentence_task)),
        mixture_(mixture_of(phase.train_data, train_)),
        max_evaluated_(config.eval.max_sequences),
        summary_(summary_of(mixture_)) {
    const SentenceTask task = train_.front().sentence_task();
    if (!phase.eval_data.paths.empty()) held_out_ = open_shards(world, config, phase, phase.eval_data, task);
    summary_.held_out = fingerprint_of_evaluation();
    BatchLimits& limits = summary_.limits;
    limits.sentence_task = task != SentenceTask::none;
    for (const std::vector<Dataset>* datasets : {&train_, &held_out_}) {
      for (const Dataset& dataset : *datasets) {
        limits.length = std::max(limits.length, dataset.max_length());
        limits.predictions = std::max(limits.predictions, dataset.max_predictions());
      }
    }
    warn_of_likely_mistakes();
    if (std::ranges::any_of(train_, &Dataset::is_drawn_afresh) && !config.tokenizer->vocabulary.obstacle.empty()) {
      log::warn(
          "{} cannot encode text here: {}. The shards' ids are used as they are, so check that they are this "
          "tokenizer's",
          config.tokenizer->path.string(), config.tokenizer->vocabulary.obstacle);
    }
  }

  const Summary& summary() const override { return summary_; }
  Mixture training_data() const override { return mixture_; }

  void prepare_evaluation(const World& world, const StepRules& rules) override {
    evaluation_sets_.clear();
    for (const Dataset& set : held_out_) {
      BatchFeed feed(world, set, evaluation_reading(set, set.rows(), max_evaluated_, max_evaluated_));
      evaluation_sets_.emplace_back(world, feed.next({max_evaluated_}), rules);
    }
  }

  std::optional<NamedValues> evaluate(Evaluator& evaluator) override {
    if (evaluation_sets_.empty()) return NamedValues();
    PooledLosses pooled;
    NamedValues of_sets;
    for (size_t i = 0; i < evaluation_sets_.size(); ++i) {
      const StepBatch& set = evaluation_sets_[i];
      const std::optional<LossSums> sums = evaluator.evaluate(set);
      if (!sums) return std::nullopt;
      pooled.add(*sums, set.counts());
      if (phase_.eval_data.parts.empty()) continue;
      for (const auto& [name, value] : evaluator.mean_of(*sums, set.counts()).named()) {
        of_sets.emplace_back(fmt::format("{}/{}", phase_.eval_data.parts[i].name, name), value);
      }
    }
    NamedValues values = evaluator.mean_of(pooled.sums, pooled.counts).named();
    values.insert(values.end(), of_sets.begin(), of_sets.end());
    return values;
  }

 private:
  std::string fingerprint_of_evaluation() const {
    std::string text = fmt::format("{} {} {}", max_evaluated_, phase_.sequence_length, phase_.mask_shares.predicted);
    for (const Dataset& set : held_out_) text += " " + set.fingerprint();
    return checksum_of(text);
  }

  void warn_of_likely_mistakes() const {
    for (size_t i = 0; i < train_.size(); ++i) {
      const DataSource& source = phase_.train_data.sets()[i];
      if (train_[i].max_length() < phase_.sequence_length) {
        log::warn(
            "{} has rows of at most {} tokens, and sequence_length is {}. Check that these are this phase's shards",
            source.place, train_[i].max_length(), phase_.sequence_length);
      }
      warn_of_own_masks(phase_, train_[i], source);
    }
    for (size_t i = 0; i < held_out_.size(); ++i) {
      warn_of_own_masks(phase_, held_out_[i], phase_.eval_data.sets()[i]);
      const Path& first = held_out_[i].shards().front().path;
      const auto has_it = [&](const Dataset& data) {
        return std::ranges::count(data.shards(), first, &Shard::path) > 0;
      };
      if (std::ranges::any_of(train_, has_it)) {
        log::warn("phase {} both trains and evaluates on {}, so its evaluation is not held out", phase_.number,
                  first.string());
      }
    }
  }

  const PhaseConfig& phase_;
  std::vector<Dataset> train_;     // by source
  std::vector<Dataset> held_out_;  // by set
  Mixture mixture_;                // of train_
  int64_t max_evaluated_;          // of each set
  std::deque<StepBatch> evaluation_sets_;
  Summary summary_;
};

}  // namespace

std::shared_ptr<Task> open_pretraining(const World& world, const Config& config, const PhaseConfig& phase) {
  return std::make_shared<Pretraining>(world, config, phase);
}

}  // namespace bert
