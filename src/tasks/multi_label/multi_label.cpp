#include "tasks/multi_label/multi_label.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/log.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/earlier_run.h"
#include "tasks/label_choice.h"
#include "tasks/label_scores.h"
#include "tasks/multi_label/label_lists.h"
#include "tasks/text_samples.h"

namespace bert {
namespace {

using LabelSet = LabelSets::value_type;

// The names that the rows' files declare, in their own order, and then the rows' other labels, sorted.
Labels labels_in_rows(const LabelledTexts& rows) {
  Labels labels = rows.front().class_names ? *rows.front().class_names : Labels();
  Spellings others;
  for (const LabelledText& row : rows) others.insert(row.label_list.begin(), row.label_list.end());
  for (const std::string& label : labels) others.erase(label);
  Labels sorted(others.begin(), others.end());
  std::ranges::stable_sort(sorted, {}, whole_number_in);
  labels.insert(labels.end(), sorted.begin(), sorted.end());
  return labels;
}

// A number stands only for itself or for transformers' LABEL_N, since the order of names differs between data sets.
class LabelNumbers {
 public:
  explicit LabelNumbers(const Labels& labels) {
    for (const std::string& label : labels) numbers_.emplace(label, narrow<int32_t>(&label - labels.data()));
  }

  std::optional<int32_t> find(const std::string& label) const {
    auto found = numbers_.find(label);
    if (found == numbers_.end()) found = numbers_.find("LABEL_" + label);
    return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::map<std::string, int32_t> numbers_;
};

void warn_of_odd_labels(const LabelledTexts& rows, const Labels& labels, const std::string& place) {
  if (const auto twins = find_look_alikes(labels)) {
    log::warn("{}: the labels '{}' and '{}' differ only in case, spaces or zeros. If they are one, write them alike",
              place, labels[twins->first], labels[twins->second]);
  }
  const auto has_several = [](const LabelledText& row) { return row.label_list.size() > 1; };
  if (const std::optional<std::string> list = find_list({labels.begin(), labels.end()})) {
    log::warn("{}: the label '{}' looks like several. If it is, put the same label_separator between all labels", place,
              *list);
  } else if (labels.size() > 1 && std::ranges::none_of(rows, has_several)) {
    log::warn(
        "no row of {} has more than one label. If a cell holds several, set label_separator to what lies between them",
        place);
  }
  for (const std::string& label : labels) {
    if (is_any_of(to_lower(label), {"nan", "none", "null", "n/a"})) {
      log::warn("{}: '{}' is learned as a label. If it means that no label applies, leave such cells empty", place,
                label);
    }
  }
}

// It gives `stored`, those of the starting model, if they are the same, so that its classifier is kept.
Labels choose_multi_labels(const LabelledTexts& rows, const Labels& stored, const std::string& place) {
  Labels labels = labels_in_rows(rows);
  if (std::ranges::all_of(rows, [](const LabelledText& row) { return row.label_list.empty(); })) {
    reject("{} gives no row a label. Check label_column", place);
  }
  require_few_classes(labels, place);
  warn_of_odd_labels(rows, labels, place);
  const LabelNumbers numbers(stored);
  const auto is_stored = [&](const std::string& label) { return numbers.find(label).has_value(); };
  return stored.size() == labels.size() && std::ranges::all_of(labels, is_stored) ? stored : labels;
}

// Finds the numbers of a row's labels.
class LabelSetReader {
 public:
  explicit LabelSetReader(const Labels& labels) : labels_(labels), index_(labels) {}

  LabelSet read(const LabelledText& row) {
    std::set<int32_t> numbers;
    for (const std::string& label : row.label_list) {
      const std::optional<int> number = index_.find(label);
      if (!number) refuse_unknown(row, label);
      numbers.insert(*number);
    }
    if (row.class_names && row.class_names != checked_) require_every_label(row);
    return {numbers.begin(), numbers.end()};
  }

 private:
  [[noreturn]] void refuse_unknown(const LabelledText& row, const std::string& label) const {
    reject("{}: the label '{}' is not among the model's, which are {}. {}", row.place, label, list_names(labels_),
           whole_number_in(label)    ? "Say what the numbers mean, under label_names"
           : labels_[0] == "LABEL_0" ? "Write their names under id2label in the model's config.json"
                                     : "Correct it, or add it to train_data");
  }

  // A label that a file has no column for would count as absent from all its rows.
  void require_every_label(const LabelledText& row) {
    checked_ = row.class_names;
    std::vector<bool> is_given(labels_.size());
    for (const std::string& name : *checked_) {
      if (const std::optional<int> number = index_.find(name)) is_given[*number] = true;
    }
    if (std::ranges::count(is_given, true) == 0) refuse_unknown(row, checked_->front());
    const auto missing = std::ranges::find(is_given, false);
    if (missing == is_given.end()) return;
    reject(
        "{} does not say whether the label '{}' applies. Give every file the same labels, and name their columns "
        "under label_columns",
        row.place, labels_[missing - is_given.begin()]);
  }

  const Labels& labels_;
  LabelNumbers index_;
  ClassNames checked_;
};

struct MultiLabelData {
  static MultiLabelData read(const Config& config, const MultiLabelOptions& options) {
    const PhaseConfig& phase = config.phases[0];
    MultiLabelData data{.labels = stored_labels(config.init_from, kClassificationSuffix),
                        .training = read_label_lists(phase.train_data, options)};
    std::erase_if(data.training, [](const LabelledText& row) { return !row.is_complete(); });
    if (!data.training.empty()) data.labels = choose_multi_labels(data.training, data.labels, phase.train_data.place);
    if (data.labels.empty())
      reject("epochs is 0, but init_from is no classifier. Give a fine-tuned model, or train one");
    data.held_out = read_label_lists(phase.eval_data, options, data.labels.size());
    require_same_form(data.training, data.held_out, phase.eval_data.place);

    LabelSetReader reader(data.labels);
    for (const LabelledText& row : data.training) data.training_sets.push_back(reader.read(row));
    return data;
  }

  Labels labels;
  LabelledTexts training;
  LabelledTexts held_out;
  LabelSets training_sets;  // one for each row
};

class MultiLabel final : public FinetuningTask {
 public:
  MultiLabel(const Config& config, const MultiLabelData& data, double threshold)
      : FinetuningTask(config, multi_label_head(data.labels, data.training_sets)),
        labels_(data.labels),
        least_score_(std::log(threshold / (1 - threshold))) {
    const Tokenizer tokenizer(*config.tokenizer);
    TextSamples training(config, tokenizer);
    for (size_t row = 0; row < data.training.size(); ++row) training.add(data.training[row], narrow<int32_t>(row));
    TextSamples held_out(config, tokenizer);
    LabelSetReader reader(labels_);
    rows_ = held_out.add_held_out(data.held_out, [&](const LabelledText& row) { return reader.read(row); });
    if (!has_finished(config)) {
      training.tell_of_losses("train_data");
      held_out.tell_of_losses("eval_data");
    }
    set_samples(training.take(), held_out.take(), Json(data.training_sets).dump());
  }

 private:
  using Row = HeldOutRow<LabelSet>;

  Judgement judge(const std::vector<Values>& scores) const override {
    Judgement judgement{.predictions = Json::array()};
    std::vector<Matches> by_label(labels_.size());
    double scored_rows = 0;
    double right_rows = 0;
    for (const Row& row : rows_) {
      Json& prediction = judgement.predictions.emplace_back();
      if (!row.sample) continue;
      prediction = Json::array();
      LabelSet predicted;
      for (int32_t label = 0; label < std::ssize(labels_); ++label) {
        if (scores[*row.sample][label] <= least_score_) continue;
        predicted.push_back(label);
        prediction.push_back(labels_[label]);
      }
      if (!row.truth) continue;
      ++scored_rows;
      right_rows += predicted == *row.truth ? 1 : 0;
      for (const int32_t label : predicted) ++by_label[label].predicted;
      for (const int32_t label : *row.truth) {
        by_label[label] += {.actual = 1, .right = std::ranges::binary_search(predicted, label) ? 1.0 : 0.0};
      }
    }
    if (scored_rows > 0) add_scores(by_label, right_rows / scored_rows, judgement);
    return judgement;
  }

  Json held_out_truth() const override { return truth_of(rows_); }

  // There may be thousands of labels, so their own scores go only into results.json.
  void add_scores(const std::vector<Matches>& by_label, double accuracy, Judgement& judgement) const {
    Matches all;
    double f1_sum = 0;
    for (size_t label = 0; label < labels_.size(); ++label) {
      all += by_label[label];
      f1_sum += by_label[label].f1();
      Json entry = {{"label", labels_[label]}};
      entry.update(scores_as_json(by_label[label].named("")));
      judgement.remarks["labels"].push_back(std::move(entry));
    }
    judgement.scores = {{"f1_micro", all.f1()},
                        {"f1_macro", f1_sum / static_cast<double>(labels_.size())},
                        {"precision_micro", all.precision()},
                        {"recall_micro", all.recall()},
                        {"accuracy", accuracy}};
  }

  Labels labels_;
  double least_score_;  // which a label's must exceed
  std::vector<Row> rows_;
};

KeyTable<MultiLabelOptions> multi_label_keys() {
  KeyTable<MultiLabelOptions> keys = {
      {"label_columns", &MultiLabelOptions::label_columns, key_type::texts(), KeyRole::local,
       "A column of 0s and 1s for each label, in place of a column of lists."},
      {"label_separator", &MultiLabelOptions::separator, key_type::text(), KeyRole::local,
       "What stands between the labels in a cell. Without it, the first of | ; and a comma that occurs."},
      {"threshold", &MultiLabelOptions::threshold,
       key_type::number({.high = 1, .includes_low = false, .includes_high = false}), KeyRole::shared,
       "A label is predicted if its probability exceeds this."},
  };
  add_keys(keys, "", &MultiLabelOptions::lists, ListOptions::keys());
  return keys;
}

}  // namespace

FinetuningKind multi_label_kind() {
  const auto read = [](const Section& top, const Config& run) -> TaskSettings {
    MultiLabelOptions options;
    read_keys(top, multi_label_keys(), options);
    const ColumnChoice& columns = options.lists.columns;
    columns.check(top, run, /*most_texts=*/2);
    if (columns.label && columns.has_labels() && !options.label_columns.empty()) {
      top.refuse("label_columns", "is set, and so is label_column. Remove one of them");
    }
    if (options.separator == "") top.refuse("label_separator", "is empty. For a space, write ' ' with its quotes");
    return {values_of(multi_label_keys(), options), [=](const Config& config) {
              const MultiLabelData data = MultiLabelData::read(config, options);
              log::info("{}: {}", counted(std::ssize(data.labels), "label"), list_names(data.labels));
              return std::make_shared<MultiLabel>(config, data, options.threshold);
            }};
  };
  return {"multi_label", 128, values_of(multi_label_keys(), MultiLabelOptions()), read};
}

}  // namespace bert
