#include "tasks/classification.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "model/heads/heads.h"
#include "tasks/label_scores.h"
#include "tasks/labelled_texts.h"

namespace bert {
namespace {

using Examples = std::vector<LabelledText>;
using Labels = std::vector<std::string>;

constexpr size_t kMaxClasses = 50'000;

// By name; or else by number, since a published model often names the classes that its data numbers.
std::optional<int> class_of(const Labels& labels, const std::string& label) {
  const auto named = std::ranges::find(labels, label);
  if (named != labels.end()) return named - labels.begin();
  const double number = label_as_number(label).value_or(-1);
  const bool is_index = number >= 0 && number < static_cast<double>(labels.size()) && number == std::floor(number);
  if (!is_index || std::ranges::any_of(labels, [](const auto& name) { return label_as_number(name).has_value(); }))
    return std::nullopt;
  return static_cast<int>(number);
}

// A stray cell, such as n/a or a row of totals, would otherwise quietly become a class.
void check_odd_labels(const Examples& examples) {
  const auto is_text = [](const LabelledText& example) { return !label_as_number(example.label); };
  const auto texts = std::ranges::count_if(examples, is_text);
  if (texts == 0 || 10 * texts > std::ssize(examples)) return;
  const LabelledText& odd = *std::ranges::find_if(examples, is_text);
  reject("{}: the label is '{}', where nearly all others are numbers. Correct or remove the {} such rows", odd.place,
         odd.label, texts);
}

void warn_of_lone_examples(const Examples& examples) {
  std::map<std::string, int64_t> counts;
  for (const LabelledText& example : examples) ++counts[example.label];
  const auto lone =
      std::ranges::find_if(examples, [&](const LabelledText& example) { return counts[example.label] == 1; });
  if (lone != examples.end())
    log::warn("{} is the only row with the label '{}'. Check that it is meant", lone->place, lone->label);
}

// Those of the starting model where they fit the data, so that its classifier is kept.
Labels choose_labels(const Config& config, const Examples& training, bool wants_regression) {
  const bool has_start = config.init_from && is_file(*config.init_from / "config.json");
  Labels stored = has_start ? stored_head(*config.init_from / "config.json")->labels() : Labels();
  if (training.empty()) return stored;

  check_odd_labels(training);
  std::set<std::string> distinct;
  for (const LabelledText& example : training) distinct.insert(example.label);
  Labels labels(distinct.begin(), distinct.end());
  const bool are_numbers =
      std::ranges::all_of(labels, [](const auto& label) { return label_as_number(label).has_value(); });
  const auto has_fraction = [](const std::string& label) { return label.find('.') != std::string::npos; };
  if (wants_regression || (are_numbers && std::ranges::any_of(labels, has_fraction))) {
    return is_regression(stored) ? stored : Labels{"score"};
  }
  const std::string& place = config.phases[0].train_data.place;
  if (labels.size() == 1) reject("{} has only the label '{}'. Check label_column", place, labels[0]);
  if (labels.size() > kMaxClasses) {
    reject("{} has {} different labels, and {} is the most. Check label_column", place, labels.size(), kMaxClasses);
  }
  warn_of_lone_examples(training);
  if (are_numbers) std::ranges::sort(labels, {}, label_as_number);
  const auto is_stored = [&](const std::string& label) { return class_of(stored, label).has_value(); };
  if (stored.size() == labels.size() && std::ranges::all_of(labels, is_stored)) return stored;
  return labels;
}

class Classification final : public FinetuningTask {
 public:
  Classification(const Config& config, const Labels& labels, const Examples& training, const Examples& held_out,
                 bool has_labels)
      : FinetuningTask(config, classification_head(labels)),
        labels_(labels),
        model_(config.model),
        tokenizer_(*config.tokenizer),
        length_(config.phases[0].sequence_length) {
    Samples for_training;
    Samples for_evaluation;
    for (const LabelledText& example : training) add(for_training, example, target_of(example));
    for (const LabelledText& example : held_out) {
      add(for_evaluation, example, 0);
      if (has_labels) truth_.push_back(target_of(example));
    }
    if (shortened_ > 0) log::info("{} examples were cut to sequence_length, {} tokens", shortened_, length_);
    set_samples(std::move(for_training), std::move(for_evaluation));
  }

 private:
  double target_of(const LabelledText& example) {
    if (is_regression(labels_)) {
      const std::optional<double> number = label_as_number(example.label);
      if (number && std::abs(*number) < 1e18) return *number;
      reject("{}: the label '{}' is not a usable number. Correct it, or set task to classification", example.place,
             example.label);
    }
    auto known = classes_.find(example.label);
    if (known == classes_.end()) known = classes_.emplace(example.label, class_of(labels_, example.label)).first;
    if (known->second) return *known->second;
    reject("{}: the label '{}' was not seen in training, whose labels are {}. Correct it, or add it to train_data",
           example.place, example.label, join(labels_, ", ").substr(0, 200));
  }

  void add(Samples& samples, const LabelledText& example, double target) {
    std::vector<int32_t> first = tokenizer_.encode(example.first);
    std::vector<int32_t> second = tokenizer_.encode(example.second.value_or(""));
    const SequenceTemplate sequence_template = tokenizer_.sequence_template().with_type_count(model_.type_vocab_size);
    const size_t room =
        length_ - sequence_template.special_count(example.second ? SequenceForm::pair : SequenceForm::single);
    shortened_ += first.size() + second.size() > room ? 1 : 0;
    while (first.size() + second.size() > room) (first.size() > second.size() ? first : second).pop_back();
    const TokenSequence sequence =
        sequence_template.build(first, example.second ? std::optional(std::span(second)) : std::nullopt);
    const int32_t label =
        is_regression(labels_) ? std::bit_cast<int32_t>(static_cast<float>(target)) : static_cast<int32_t>(target);
    samples.add(sequence.tokens, sequence.types, {}, {}, label);
    progress::tick();
  }

  Judgement judge(const std::vector<Values>& scores) const override {
    return is_regression(labels_) ? judge_numbers(scores) : judge_classes(scores);
  }

  Judgement judge_numbers(const std::vector<Values>& scores) const {
    Values predicted;
    for (const Values& score : scores) predicted.push_back(score[0]);
    return {truth_.empty() ? NamedValues() : regression_scores(predicted, truth_), predicted};
  }

  Judgement judge_classes(const std::vector<Values>& scores) const {
    std::vector<int> predicted;
    Judgement judgement{.predictions = Json::array()};
    for (const Values& logits : scores) {
      predicted.push_back(static_cast<int>(std::ranges::max_element(logits) - logits.begin()));
      judgement.predictions.push_back(labels_[predicted.back()]);
    }
    if (truth_.empty()) return judgement;
    const std::vector<int> truth(truth_.begin(), truth_.end());
    judgement.scores = classification_scores(predicted, truth, narrow<int>(labels_.size()));
    return judgement;
  }

  Labels labels_;
  const ModelConfig& model_;
  Tokenizer tokenizer_;
  int64_t length_;
  std::map<std::string, std::optional<int>> classes_;  // by the labels met so far
  int64_t shortened_ = 0;
  Values truth_;  // of the held-out examples; empty if they have no labels
};

std::shared_ptr<FinetuningTask> open_classification(const Config& config, const ColumnChoice& columns,
                                                    bool wants_regression) {
  const PhaseConfig& phase = config.phases[0];
  const Examples training = read_labelled_texts(phase.train_data.paths, columns);
  const Examples held_out = read_labelled_texts(phase.eval_data.paths, columns);
  if (!training.empty() && !held_out.empty() && training[0].second.has_value() != held_out[0].second.has_value()) {
    reject("{} and train_data differ: one has pairs of texts, and one has not. Set text_columns",
           phase.eval_data.place);
  }
  const Labels labels = choose_labels(config, training, wants_regression);
  if (labels.empty()) reject("epochs is 0, but init_from is no classifier. Give a fine-tuned model, or train one");
  log::info("{}", is_regression(labels)
                      ? "the labels are scores, so this is regression"
                      : fmt::format("{} classes: {}", labels.size(), join(labels, ", ").substr(0, 200)));
  return std::make_shared<Classification>(config, labels, training, held_out, columns.label != ColumnChoice::kNoLabels);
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

FinetuningKind kind_with_columns(const char* name, bool wants_regression) {
  const auto read = [wants_regression](const Section& top, const Config& run) {
    ColumnChoice columns;
    read_keys(top, column_keys(), columns);
    if (columns.texts.size() > 2) top.refuse("text_columns", "names more than two columns. Name one, or a pair");
    if (run.phases[0].trains() && columns.label == ColumnChoice::kNoLabels)
      top.refuse("label_column", "is none, which needs epochs: 0");
    return [=](const Config& config) { return open_classification(config, columns, wants_regression); };
  };
  return {name, 128, values_of(column_keys(), ColumnChoice()), read};
}

}  // namespace

FinetuningKind classification_kind() { return kind_with_columns("classification", /*wants_regression=*/false); }
FinetuningKind regression_kind() { return kind_with_columns("regression", /*wants_regression=*/true); }

}  // namespace bert
