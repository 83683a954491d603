#include "tasks/labelled_data.h"

#include <algorithm>
#include <ranges>

#include "core/json.h"
#include "core/log.h"
#include "model/heads/heads.h"
#include "tasks/declared_classes.h"
#include "tasks/earlier_run.h"
#include "tasks/label_markers.h"

namespace bert {
namespace {

// Earlier releases trained on empty texts, markers and totals, and respelt the classes. A run whose checkpoint shows
// that it took all such rows goes on with them and with its own labels, or it could not be resumed.
std::optional<LabelledData> continue_as_begun(const Config& config, const LabelOptions& options,
                                              const std::vector<LabelledTexts>& files) {
  if (files.empty() || options.type == LabelType::classes || options.no_label) return std::nullopt;
  Recipe recipe = latest_state(config).value_or(TrainerState()).recipe;
  const Json names = try_parse_json(recipe["model.id2label"]);
  if (!names.is_object()) return std::nullopt;

  LabelledData data{.has_stored_labels = true};
  for (const Json& name : names) data.labels.push_back(name.get<std::string>());
  Spellings labels;
  for (const LabelledText& row : files | std::views::join) {
    if (!row.has_text_fields || row.label.empty()) continue;
    data.training.push_back(row);
    labels.insert(row.label);
  }
  if (!recipe["phase.train_data"].starts_with(fmt::format("{} sequences,", data.training.size()))) return std::nullopt;
  const bool wants_scores = options.type == LabelType::scores;
  const bool fits = is_regression(data.labels)
                        ? wants_scores || std::ranges::any_of(labels, has_fraction)
                        : !wants_scores && ClassIndex(data.labels, options.type, /*are_stored=*/true).fits(labels);
  if (!fits) return std::nullopt;
  log::info("the rows and the labels are read as they were for this run's checkpoint");
  return data;
}

Spellings markers_of(const LabelOptions& options) { return {options.no_label->begin(), options.no_label->end()}; }

LabelledData prepare_training(const Config& config, const LabelOptions& options, std::vector<LabelledTexts> files) {
  const Labels stored = stored_labels(config.init_from, kClassificationSuffix);
  if (files.empty()) {
    if (stored.empty()) reject("epochs is 0, but init_from is no classifier. Give a fine-tuned model, or train one");
    if (options.type == LabelType::classes && is_regression(stored)) {
      reject("label_type is classes, but init_from was trained for regression. Give a classifier, or train one");
    }
    return {.labels = stored, .has_stored_labels = true};
  }
  LabelledTexts rows = check_rows(std::move(files), IncompleteRows::few);
  const std::string& place = config.phases[0].train_data.place;
  if (options.type == LabelType::scores) respell_declared_classes(rows, {"score"}, place);
  Labels declared = options.type == LabelType::scores ? Labels() : choose_declared_labels(rows, stored);
  if (options.no_label) {
    std::erase_if(declared, [&](const std::string& name) { return std::ranges::count(*options.no_label, name) > 0; });
    const std::string found = clear_markers(rows, markers_of(options));
    if (!found.empty()) log::info("{}. They were left out", found);
  } else if (!declared.empty()) {
    const std::string found = clear_markers(rows, usual_markers_except(*rows[0].class_names));
    if (!found.empty()) log::info("{}. They were left out", found);
  } else if (options.type != LabelType::classes) {
    const std::string found = clear_markers(rows, usual_markers(rows, stored));
    if (!found.empty()) log::warn("{}. They were left out. If that is a real label, set no_label: []", found);
  }
  std::erase_if(rows, [](const LabelledText& row) { return !row.is_complete(); });
  if (rows.empty()) reject("{} has no row with a label. Give the training split, or check label_column", place);
  if (!declared.empty()) respell_declared_classes(rows, declared, place);
  const Labels labels = declared.size() > 1 ? declared : choose_labels(rows, stored, options.type, place);
  return {.labels = labels, .has_stored_labels = labels == stored, .training = std::move(rows)};
}

// What is no label of the model's cannot be scored, however common it is.
Spellings held_out_markers(const LabelledData& data) {
  if (!is_regression(data.labels)) return usual_markers_except(data.labels);
  if (data.training.empty()) return usual_markers(data.held_out, {});
  const Spellings scores = spellings_in(data.training);
  return usual_markers(data.training, {scores.begin(), scores.end()});
}

}  // namespace

LabelledData LabelledData::read(const Config& config, const LabelOptions& options) {
  const PhaseConfig& phase = config.phases[0];
  std::vector<LabelledTexts> files = read_labelled_files(task_files(phase.train_data, options.splits), options.columns);
  std::optional<LabelledData> begun = continue_as_begun(config, options, files);
  const bool has_begun = begun.has_value();
  LabelledData data = begun ? std::move(*begun) : prepare_training(config, options, std::move(files));

  IncompleteRows allowed = has_begun ? IncompleteRows::any : IncompleteRows::few;
  if (!options.columns.has_labels()) allowed = IncompleteRows::unlabelled;
  data.held_out =
      check_rows(read_labelled_files(task_files(phase.eval_data, options.splits), options.columns), allowed);
  respell_declared_classes(data.held_out, data.labels, phase.eval_data.place);
  const std::string found =
      clear_markers(data.held_out, options.no_label ? markers_of(options) : held_out_markers(data));
  if (!found.empty()) {
    log::write(options.no_label ? log::Level::info : log::Level::warning,
               found + ". They get predictions, and are not scored");
  }
  require_same_form(data.training, data.held_out, phase.eval_data.place);
  if (is_regression(data.labels) && !has_begun) require_plain_commas(data.training, data.held_out);
  return data;
}

}  // namespace bert
