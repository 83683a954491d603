#include "tasks/model_card.h"

#include <algorithm>
#include <set>

#include "checkpoint/run_record.h"
#include "config/keys.h"
#include "config/resolved_config.h"
#include "core/text.h"
#include "model/family.h"
#include "model/heads/heads.h"
#include "model/parameter_table.h"

namespace bert {
namespace {

using CardRow = std::vector<std::string>;
using ShownSettings = std::vector<std::pair<std::string, std::string>>;

// Names and patterns are the user's text, and must not become markup.
std::string as_markdown(const std::string& text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*|<>[]&").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

// The first row is the header.
std::string markdown_table(const std::vector<CardRow>& rows) {
  std::string text;
  for (const CardRow& row : rows) {
    for (const std::string& cell : row) text += "| " + as_markdown(cell) + " ";
    text += "|\n";
    if (&row == &rows.front()) text += "|" + join(CardRow(row.size(), "---"), "|") + "|\n";
  }
  return text;
}

// Steps that had the same settings. A phase has several if a resume or a branch changed them.
struct Stage {
  RunStep start;
  ShownSettings settings;
};

// No key of a local role is shown, and those are the ones that hold paths.
template <class Target>
void show_keys(const KeyTable<Target>& table, const Json& section, ShownSettings& shown) {
  for (const KeyValue& key : values_of(table, Target())) {
    const Json value = section.value(pointer_to_key(key.name), Json());
    const bool is_always_shown = key.name.starts_with("optimizer.") || is_any_of(key.name, {"seed", "schedule"});
    const bool shapes_training =
        key.role >= KeyRole::recipe ||
        is_any_of(key.name, {"masking", "sentence_task", "whole_documents", "reset_optimizer", "global_rope_theta"});
    if (shapes_training && !value.is_null() && (is_always_shown || value != key.value)) {
      shown.emplace_back(key.name, KeyValue{{}, value}.text());
    }
  }
}

ShownSettings settings_in(const Json& config, int number) {
  const Json phase = phase_in(config, number);
  ShownSettings shown;
  show_keys(phase_keys(), phase, shown);
  if (config.contains("task"))
    std::erase_if(shown, [](const auto& setting) { return setting.first == "sentence_task"; });
  std::vector<std::string> sources;
  for (const Json& source : phase.value("train_data", Json::array())) {
    if (source.is_object())
      sources.push_back(fmt::format("{} ({})", source.value("name", ""), source.value("weight", 1.0)));
  }
  if (!sources.empty()) shown.emplace_back("sources (weights)", join(sources, ", "));
  show_keys(run_keys(), config, shown);
  return shown;
}

// All that a checkpoint with no run.json knows.
ShownSettings settings_in(const Recipe& recipe) {
  ShownSettings shown;
  for (const auto& [key, value] : recipe) {
    if (key.starts_with("phase.") && !key.starts_with("phase.train_data"))
      shown.emplace_back(key.substr(key.find('.') + 1), value);
    if (key.starts_with("optimizer.") || key == "seed") shown.emplace_back(key, value);
  }
  return shown;
}

std::vector<Stage> stages_of(const RunRecord& record, const TrainerState& state) {
  std::vector<Stage> stages;
  for (const LaunchRecord& launch : record.launches) {
    // An earlier launch counts only up to where this one took the run up.
    std::erase_if(stages, [&](const Stage& stage) { return stage.start >= launch.start; });
    for (RunStep start = launch.start; start.phase <= state.phase; start = {start.phase + 1, 0}) {
      const ShownSettings settings = settings_in(launch.config, start.phase);
      const bool goes_on =
          !stages.empty() && stages.back().start.phase == start.phase && stages.back().settings == settings;
      if (!goes_on) stages.push_back({start, settings});
    }
  }
  if (stages.empty()) stages.push_back({{state.phase, 0}, settings_in(state.recipe)});
  return stages;
}

std::string recipe_table(const std::vector<Stage>& stages) {
  std::vector<CardRow> rows = {{"setting"}};
  for (const Stage& stage : stages) {
    const auto [phase, step] = stage.start;
    rows.front().push_back(fmt::format("phase {}{}", phase, step > 0 ? fmt::format(", after step {}", step) : ""));
    for (const auto& [key, value] : stage.settings) {
      auto row = std::ranges::find(rows, key, [](const CardRow& cells) { return cells.front(); });
      if (row == rows.end()) {
        row = rows.insert(rows.end(), CardRow(stages.size() + 1));
        row->front() = key;
      }
      (*row)[rows.front().size() - 1] = value;
    }
  }
  return markdown_table(rows);
}

std::string hardware_table(const RunRecord& record) {
  std::map<CardRow, double> seconds;
  for (const LaunchRecord& launch : record.launches) {
    if (launch.seconds > 0)
      seconds[{launch.device, std::to_string(launch.ranks), std::to_string(launch.hosts.size())}] += launch.seconds;
  }
  std::vector<CardRow> rows = {{"device", "ranks", "hosts", "wall-clock time"}};
  for (const auto& [cells, sum] : seconds) rows.emplace_back(cells).push_back(format_duration(sum));
  return markdown_table(rows);
}

std::string scores_section(const TrainerState& state) {
  std::map<std::string, double> scores = state.scores;
  if (scores.empty() && state.ranking_loss) scores["mlm_loss"] = *state.ranking_loss;
  if (scores.empty()) return "The checkpoint records no evaluation of these weights.\n";
  std::vector<CardRow> rows = {{"score", "value"}};
  for (const auto& [name, value] : scores) rows.push_back({flat_score_name(name), fmt::format("{:.6g}", value)});
  return "The run measured these on its own evaluation data, before the weights were exported.\n\n" +
         markdown_table(rows);
}

// Only the Hub's cache says which public model a folder is: .../models--OWNER--NAME/snapshots/COMMIT.
std::optional<std::string> hub_name_of(const Path& folder) {
  constexpr std::string_view kPrefix = "models--";
  const Path snapshots = (folder / "").parent_path().parent_path();
  std::string name = snapshots.parent_path().filename();
  if (snapshots.filename() != "snapshots" || !name.starts_with(kPrefix)) return std::nullopt;
  name.erase(0, kPrefix.size());
  if (const size_t dashes = name.find("--"); dashes != std::string::npos) name.replace(dashes, 2, "/");
  return name;
}

std::string pipeline_of(const std::string& class_name) {
  if (class_name.ends_with(kSpanSuffix)) return "question-answering";
  if (class_name.ends_with(kTaggingSuffix)) return "token-classification";
  return class_name.ends_with(kClassificationSuffix) ? "text-classification" : "fill-mask";
}

std::string describe_training(const RunRecord& record, const TrainerState& state, const std::string& origin) {
  std::string text =
      fmt::format("These are the weights after step {} of {} in phase {}.", state.step, state.phase_steps, state.phase);
  if (!origin.empty()) text += fmt::format(" The run began from {}.", origin);
  const std::optional<int64_t> tokens = record.tokens_seen(state);
  text += tokens ? fmt::format(" By this step the run had seen {} tokens, not counting padding.", *tokens)
                 : " Its tokens were not counted.";
  std::set<std::string> builds;
  for (const LaunchRecord& launch : record.launches) {
    builds.insert(launch.commit.empty() ? launch.version
                                        : fmt::format("{} (commit {})", launch.version, launch.commit));
  }
  if (builds.empty()) return text + " The checkpoint has no record of the hardware, or of any earlier phase.\n";
  text += fmt::format(" It was trained by bert_pretrain {}.", join({builds.begin(), builds.end()}, " and "));
  if (record.launches.front().start > RunStep{1, 0})
    text += " The steps before the first column below are not on record.";
  return text + "\n";
}

}  // namespace

std::string model_card(const Path& checkpoint, const TrainerState& state, const ExportedModel& exported) {
  const ModelDefinition model(ModelConfig::from_file(checkpoint / "config.json"),
                              stored_head(checkpoint / "config.json"));
  const RunRecord record = RunRecord::read_or_warn(checkpoint, "the card lacks the earlier phases and the hardware");
  const std::string init_from = record.launches.empty() ? "" : record.launches.front().config.value("init_from", "");
  const std::optional<std::string> base_model = hub_name_of(init_from);
  std::string origin;
  if (!init_from.empty()) {
    origin = base_model ? as_markdown(*base_model) : "the weights of an earlier model";
  } else if (!record.launches.empty() && record.launches.front().start == RunStep{1, 0}) {
    origin = "random weights";
  }

  const ModelConfig& config = model.config;
  std::string card = fmt::format("---\nlibrary_name: transformers\npipeline_tag: {}\ntags:\n- {}\n{}---\n\n# {}\n\n",
                                 pipeline_of(model.class_name()), config.family->model_type,
                                 base_model ? fmt::format("base_model: {}\n", json_line(*base_model)) : "",
                                 as_markdown(exported.name));
  card += fmt::format(
      "This is a `{}` with {}, a hidden size of {} and {} parameters, stored in {}. It has a vocabulary of {} "
      "tokens, and takes up to {} at once.{}\n",
      model.class_name(), counted(config.num_hidden_layers, "layer"), config.hidden_size,
      ParameterTable(model).parameter_count(), name_of(exported.precision), config.vocab_size,
      model.spec.embeddings.max_length(), exported.has_tokenizer ? "" : " The tokenizer is not included.");
  card +=
      "\n## Training\n\n" + describe_training(record, state, origin) + "\n" + recipe_table(stages_of(record, state));
  card += "\n## Scores\n\n" + scores_section(state);
  if (!record.launches.empty()) card += "\n## Hardware\n\n" + hardware_table(record);
  return card;
}

}  // namespace bert
