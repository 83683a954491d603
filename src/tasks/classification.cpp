#include "tasks/classification.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/earlier_run.h"
#include "tasks/label_scores.h"
#include "tasks/labelled_data.h"
#include "tasks/text_losses.h"

namespace bert {
namespace {

class Classification final : public FinetuningTask {
 public:
  Classification(const Config& config, const LabelledData& data, LabelType type)
      : FinetuningTask(config, classification_head(data.labels)),
        labels_(data.labels),
        classes_(labels_, type, data.has_stored_labels),
        model_(config.model),
        tokenizer_(*config.tokenizer),
        length_(config.phases[0].sequence_length) {
    if (!is_regression(labels_)) {
      classes_.check(spellings_in(data.training), config.phases[0].train_data.place);
      classes_.check(spellings_in(data.held_out), config.phases[0].eval_data.place);
    }
    Encoded training{UnknownTokens(tokenizer_)};
    for (const LabelledText& row : data.training) add(training, row, target_of(row));
    Encoded held_out{UnknownTokens(tokenizer_)};
    for (const LabelledText& row : data.held_out) {
      HeldOutRow& place = rows_.emplace_back();
      if (!row.has_text()) continue;
      place.sample = held_out.samples.size();
      if (!row.label.empty()) place.truth = target_of(row);
      add(held_out, row, 0);
    }
    if (!has_finished(config)) {
      tell_losses(training, "train_data");
      tell_losses(held_out, "eval_data");
    }
    set_samples(std::move(training.samples), std::move(held_out.samples));
  }

 private:
  struct Encoded {
    UnknownTokens unknown;
    CutTexts cut;
    Samples samples;
  };

  struct HeldOutRow {
    std::optional<int64_t> sample;  // none if it lacks a text
    std::optional<double> truth;
  };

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
           row.place, row.label, join(labels_, ", ").substr(0, 200));
  }

  void add(Encoded& encoded, const LabelledText& row, double target) const {
    std::vector<int32_t> first = tokenizer_.encode(row.first);
    std::vector<int32_t> second = tokenizer_.encode(row.second.value_or(""));
    const SequenceTemplate sequence_template = tokenizer_.sequence_template().with_type_count(model_.type_vocab_size);
    const size_t room =
        length_ - sequence_template.special_count(row.second ? SequenceForm::pair : SequenceForm::single);
    encoded.unknown.add(first);
    encoded.unknown.add(second);
    encoded.cut.add(first.size() + second.size(), room);
    while (first.size() + second.size() > room) (first.size() > second.size() ? first : second).pop_back();
    const TokenSequence sequence =
        sequence_template.build(first, row.second ? std::optional(std::span(second)) : std::nullopt);
    const int32_t label =
        is_regression(labels_) ? std::bit_cast<int32_t>(static_cast<float>(target)) : static_cast<int32_t>(target);
    encoded.samples.add(sequence.tokens, sequence.types, {}, {}, label);
    progress::tick();
  }

  void tell_losses(const Encoded& encoded, const char* data) const {
    encoded.unknown.warn(data);
    encoded.cut.tell(fmt::format("examples of {}", data), "sequence_length", length_);
  }

  Judgement judge(const std::vector<Values>& scores) const override {
    Judgement judgement{.predictions = Json::array()};
    Values predicted;  // a score or a class for each row that has a label, as in `truth`
    Values truth;
    for (const HeldOutRow& row : rows_) {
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

  Labels labels_;
  ClassIndex classes_;
  const ModelConfig& model_;
  Tokenizer tokenizer_;
  int64_t length_;
  std::vector<HeldOutRow> rows_;
};

std::shared_ptr<FinetuningTask> open_classification(const Config& config, const LabelOptions& options) {
  const LabelledData data = LabelledData::read(config, options);
  log::info("{}", is_regression(data.labels)
                      ? "the labels are scores, so this is regression"
                      : fmt::format("{} classes: {}", data.labels.size(), join(data.labels, ", ").substr(0, 200)));
  return std::make_shared<Classification>(config, data, options.type);
}

KeyTable<ColumnChoice> column_keys() {
  return {
      {"text_columns", &ColumnChoice::texts, key_type::texts(), KeyRole::local,
       "One column or a pair, by name or by number. Without it, the usual names are looked for."},
      {"label_column", &ColumnChoice::label, key_type::text(), KeyRole::local,
       "The labels' column, or none for data that has no labels."},
      {"header", &ColumnChoice::has_header, key_type::flag(), KeyRole::local,
       "Whether the first row names the columns."},
  };
}

KeyTable<LabelOptions> label_keys() {
  KeyTable<LabelOptions> keys = {
      {"label_type", &LabelOptions::type,
       key_type::choice<LabelType>({{"auto", LabelType::automatic}, {"classes", LabelType::classes}}), KeyRole::local,
       "With classes, each label names a class exactly as it is written, even one that looks like a score."},
      {"no_label", &LabelOptions::no_label, key_type::texts(), KeyRole::local,
       "The labels that mark a row as having none. Without it, the usual markers count where they are rare."},
  };
  add_keys(keys, "", &LabelOptions::columns, column_keys());
  add_keys(keys, "", &LabelOptions::splits, SplitChoice::keys());
  return keys;
}

FinetuningKind kind_with_columns(const char* name, bool wants_regression) {
  const auto read = [wants_regression](const Section& top, const Config& run) -> TaskSettings {
    LabelOptions options;
    read_keys(top, label_keys(), options);
    if (options.columns.texts.size() > 2)
      top.refuse("text_columns", "names more than two columns. Name one, or a pair");
    if (run.phases[0].trains() && options.columns.label == ColumnChoice::kNoLabels)
      top.refuse("label_column", "is none, which needs epochs: 0");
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
