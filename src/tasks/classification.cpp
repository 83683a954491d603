#include "tasks/classification.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/log.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/earlier_run.h"
#include "tasks/label_scores.h"
#include "tasks/labelled_data.h"
#include "tasks/text_samples.h"

namespace bert {
namespace {

class Classification final : public FinetuningTask {
 public:
  Classification(const Config& config, const LabelledData& data, LabelType type)
      : FinetuningTask(config, classification_head(data.labels)),
        labels_(data.labels),
        classes_(labels_, type, data.has_stored_labels) {
    if (!is_regression(labels_)) {
      classes_.check(spellings_in(data.training), config.phases[0].train_data.place);
      classes_.check(spellings_in(data.held_out), config.phases[0].eval_data.place);
    }
    const Tokenizer tokenizer(*config.tokenizer);
    TextSamples training(config, tokenizer);
    for (const LabelledText& row : data.training) training.add(row, sample_label(target_of(row)));
    TextSamples held_out(config, tokenizer);
    rows_ = held_out.add_held_out(data.held_out, [&](const LabelledText& row) { return target_of(row); });
    if (!has_finished(config)) {
      training.tell_of_losses("train_data");
      held_out.tell_of_losses("eval_data");
    }
    set_samples(training.take(), held_out.take());
  }

 private:
  using Row = HeldOutRow<double>;

  double target_of(const LabelledText& row) const {
    if (is_regression(labels_)) {
      const std::optional<double> number = label_as_number(row.label);
      if (number && std::abs(*number) < 1e18) return *number;
      reject(
          "{}: the label '{}' is not a usable number. Correct it, name it under no_label, or set task to "
          "classification",
          row.place, row.label);
    }
    if (const std::optional<int> known = classes_.find(row.label)) return *known;
    reject("{}: the label '{}' was not seen in training, whose labels are {}. Correct it, or add it to train_data",
           row.place, row.label, list_names(labels_));
  }

  int32_t sample_label(double target) const {
    return is_regression(labels_) ? std::bit_cast<int32_t>(static_cast<float>(target)) : static_cast<int32_t>(target);
  }

  Judgement judge(const std::vector<Values>& scores) const override {
    Judgement judgement{.predictions = Json::array()};
    Values predicted;  // a score or a class for each row that has a label, as in `truth`
    Values truth;
    for (const Row& row : rows_) {
      Json& prediction = judgement.predictions.emplace_back();
      if (!row.sample) continue;
      const Values& logits = scores[*row.sample];
      const auto best = std::ranges::max_element(logits) - logits.begin();
      prediction = is_regression(labels_) ? Json(logits[0]) : Json(labels_[best]);
      if (!row.truth) continue;
      predicted.push_back(is_regression(labels_) ? logits[0] : static_cast<double>(best));
      truth.push_back(*row.truth);
    }
    if (truth.empty()) return judgement;
    const auto as_classes = [](const Values& values) { return std::vector<int>(values.begin(), values.end()); };
    judgement.scores = is_regression(labels_) ? regression_scores(predicted, truth)
                                              : classification_scores(as_classes(predicted), as_classes(truth),
                                                                      narrow<int>(labels_.size()));
    return judgement;
  }

  Json held_out_truth() const override { return truth_of(rows_); }

  Labels labels_;
  ClassIndex classes_;
  std::vector<Row> rows_;
};

std::shared_ptr<FinetuningTask> open_classification(const Config& config, const LabelOptions& options) {
  const LabelledData data = LabelledData::read(config, options);
  log::info("{}", is_regression(data.labels)
                      ? "the labels are scores, so this is regression"
                      : fmt::format("{} classes: {}", data.labels.size(), list_names(data.labels)));
  return std::make_shared<Classification>(config, data, options.type);
}

KeyTable<LabelOptions> label_keys() {
  KeyTable<LabelOptions> keys = {
      {"label_type", &LabelOptions::type,
       key_type::choice<LabelType>({{"auto", LabelType::automatic}, {"classes", LabelType::classes}}), KeyRole::local,
       "With classes, each label names a class exactly as it is written, even one that looks like a score."},
      {"no_label", &LabelOptions::no_label, key_type::texts(), KeyRole::local,
       "The labels that mark a row as having none. Without it, the usual markers count where they are rare."},
  };
  add_keys(keys, "", &LabelOptions::columns, ColumnChoice::keys());
  add_keys(keys, "", &LabelOptions::splits, SplitChoice::keys());
  return keys;
}

FinetuningKind kind_with_columns(const char* name, bool wants_regression) {
  const auto read = [wants_regression](const Section& top, const Config& run) -> TaskSettings {
    LabelOptions options;
    read_keys(top, label_keys(), options);
    options.columns.check(top, run, /*most_texts=*/2);
    if (wants_regression && options.type == LabelType::classes)
      top.refuse("label_type", "is classes, but task is regression. Change one of them");
    const KeyValues values = values_of(label_keys(), options);
    if (wants_regression) options.type = LabelType::scores;
    return {values, [=](const Config& config) { return open_classification(config, options); }};
  };
  return {name, 128, values_of(label_keys(), LabelOptions()), read};
}

}  // namespace

FinetuningKind classification_kind() { return kind_with_columns("classification", /*wants_regression=*/false); }
FinetuningKind regression_kind() { return kind_with_columns("regression", /*wants_regression=*/true); }

}  // namespace bert
