#include "tasks/finetuning.h"

#include "config/config_file.h"
#include "core/progress.h"
#include "model/pretrained.h"

namespace bert {
namespace {

constexpr int64_t kMaxTokens = 1 << 20;

enum class Kind { squad, classification, regression };

SquadOptions read_squad_options(const Section& top) {
  SquadOptions options;
  options.doc_stride = top.integer("doc_stride", 1, kMaxTokens).value_or(options.doc_stride);
  options.max_query_length = top.integer("max_query_length", 1, kMaxTokens).value_or(options.max_query_length);
  options.max_answer_length = top.integer("max_answer_length", 1, kMaxTokens).value_or(options.max_answer_length);
  options.n_best_size = top.integer("n_best_size", 1, kMaxTokens).value_or(options.n_best_size);
  options.null_threshold = top.number("null_threshold", {.low = -kNonNegative.high}).value_or(options.null_threshold);
  return options;
}

ColumnChoice read_columns(const Section& top, bool trains) {
  ColumnChoice columns{top.texts("text_columns"), top.text("label_column"), top.flag("header")};
  if (columns.texts.size() > 2) top.refuse("text_columns", "names more than two columns. Name one, or a pair");
  if (trains && columns.label == ColumnChoice::kNoLabels) top.refuse("label_column", "is none, which needs epochs: 0");
  return columns;
}

void require_usable_start(const Section& top, Config& config) {
  const int64_t least =
      2 + (config.tokenizer ? config.tokenizer->vocabulary.sequence_template.special_count(SequenceForm::pair) : 0);
  if (config.phases[0].sequence_length < least)
    top.refuse("sequence_length", fmt::format("leaves no room for text. Use {} or more", least));
  if (!config.tokenizer) {
    top.refuse("tokenizer", config.init_from ? fmt::format("is missing, and {} has none. Set it to the model's own",
                                                           config.init_from->string())
                                             : "is missing. Set init_from to a pretrained model's folder");
  }
  if (!config.init_from) config.warnings.emplace_back("init_from is not set, so the model starts from random weights");
  if (top.section("eval").find("max_sequences") != nullptr) {
    config.warnings.emplace_back("eval.max_sequences has no effect: fine-tuning always scores all of eval_data");
  }
}

}  // namespace

Finetuning Finetuning::load(const Path& path, const std::vector<std::string>& overrides) {
  Setting root = read_settings(path, overrides);
  const Section top(root, "");
  if (top.find("task") == nullptr)
    top.refuse("task", "is missing. Set it to squad or classification, as configs/squad.yaml does");
  const Kind kind = *top.choice<Kind>(
      "task", {{"squad", Kind::squad}, {"classification", Kind::classification}, {"regression", Kind::regression}});
  const bool is_squad = kind == Kind::squad;
  root.put_default("output_dir", "runs/finetune");
  root.put_default("sequence_length", is_squad ? "384" : "128");
  root.put_default("global_batch_size", "32");
  root.put_default("learning_rate", "3e-5");

  using Keys = std::vector<std::string>;
  Finetuning job{Config::with_one_phase(root, is_squad ? Keys{"task", "doc_stride", "max_query_length",
                                                              "max_answer_length", "n_best_size", "null_threshold"}
                                                       : Keys{"task", "text_columns", "label_column", "header"})};
  require_usable_start(top, job.config);
  if (is_squad) {
    job.options = read_squad_options(top);
  } else {
    job.options = ClassificationOptions{read_columns(top, job.config.phases[0].trains()), kind == Kind::regression};
  }
  return job;
}

std::shared_ptr<Task> Finetuning::open_task() {
  progress::enter("reading the task's data");
  const auto* squad = std::get_if<SquadOptions>(&options);
  std::shared_ptr<Task> task = squad != nullptr ? open_squad(config, *squad)
                                                : open_classification(config, std::get<ClassificationOptions>(options));
  if (!config.phases[0].trains() &&
      !(config.init_from && stored_parts(*config.init_from, config.model).contains(ModelPart::task_head))) {
    reject("epochs is 0, but init_from has no head for this task. Give a fine-tuned model, or train one");
  }
  return task;
}

}  // namespace bert
