#include "tasks/finetuning.h"

#include "config/config_file.h"
#include "core/progress.h"
#include "model/pretrained.h"
#include "tasks/classification.h"
#include "tasks/multi_label/multi_label.h"
#include "tasks/squad.h"
#include "tasks/tagging/tagging.h"

namespace bert {
namespace {

std::vector<FinetuningKind> finetuning_kinds() {
  return {squad_kind(), classification_kind(), regression_kind(), multi_label_kind(), tagging_kind()};
}

// The keys of every task that pretraining lacks, beside `task`.
KeyTable<Config> shared_keys() {
  return {{"best_by", &Config::best_by, key_type::text(), KeyRole::shared,
           "A score. Each epoch is then evaluated, and the results and the model are those of the best."}};
}

// The keys whose default differs from pretraining's, or that have none there.
Json finetuning_defaults() {
  return {{"output_dir", "runs/finetune"}, {"global_batch_size", 32}, {"learning_rate", 3e-5}};
}

std::vector<std::string> task_names() {
  std::vector<std::string> names;
  for (const FinetuningKind& kind : finetuning_kinds()) names.push_back(kind.name);
  return names;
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
    top.refuse("task",
               fmt::format("is missing. Set it to one of {}, as configs/squad.yaml does", join(task_names(), ", ")));
  const FinetuningKind kind = finetuning_kinds()[*top.choice_index("task", task_names())];
  Json defaults = finetuning_defaults();
  defaults["sequence_length"] = kind.usual_sequence_length;
  if (top.find("global_batch_tokens") != nullptr) defaults.erase("global_batch_size");
  for (const auto& [key, value] : defaults.items()) root.put_default(key, KeyValue{{}, value}.text());

  std::vector<std::string> own_keys = names_in(shared_keys());
  own_keys.emplace_back("task");
  for (const KeyValue& key : kind.keys) own_keys.push_back(key.name);
  Config config = Config::with_one_phase(root, own_keys, {});
  require_usable_start(top, config);
  read_keys(top, shared_keys(), config);
  if (kind.encodes_single_words) config.tokenizer->copy_with_prefix_space();
  const TaskSettings settings = kind.read_keys(top, config);
  config.task_keys = settings.keys;
  std::ranges::move(values_of(shared_keys(), config), std::back_inserter(config.task_keys));
  config.task_keys.insert(config.task_keys.begin(), KeyValue{{"task"}, kind.name});
  return {config, settings.open};
}

std::string Finetuning::list_keys() {
  KeyValues keys = all_keys({}, "");
  const Json defaults = finetuning_defaults();
  for (KeyValue& key : keys) {
    if (!defaults.contains(key.name) && key.name != "sequence_length") continue;
    key.is_required = false;
    key.value = defaults.value(key.name, Json());
  }
  keys.insert(keys.begin(),
              KeyValue{{"task", "one of " + join(task_names(), ", "), KeyRole::shared, "What is learned.", true}});
  std::ranges::move(values_of(shared_keys(), Config()), std::back_inserter(keys));
  std::string text = describe_keys(keys);
  for (const FinetuningKind& kind : finetuning_kinds()) {
    text += fmt::format("\n# With task: {}, where sequence_length is {} by default\n{}", kind.name,
                        kind.usual_sequence_length, describe_keys(kind.keys));
  }
  return text;
}

Workload Finetuning::open(const World& world) const {
  progress::enter("reading the task's data");
  std::shared_ptr<FinetuningTask> task;
  world.together([&] {
    task = open_task(config);
    if (config.phases[0].trains() && config.best_by) task->rank_by(*config.best_by, config.task_keys);
    if (config.phases[0].trains()) return;
    if (config.init_from && stored_parts(*config.init_from, task->model()).contains(ModelPart::task_head)) return;
    reject("epochs is 0, but init_from has no head for this task. Give a fine-tuned model, or train one");
  });
  // Each rank reads the files for itself, and with them the run's latest checkpoint.
  const std::string own = task->summary().fingerprint + join(task->model().head->labels(), "\n");
  const std::string on_root = world.from_root([&] { return std::string(own); });
  world.together([&] {
    if (own == on_root) return;
    reject("train_data gives other examples or labels than on rank 0. Give every host the same data and output_dir");
  });
  return {.model = task->model(),
          .open_task = [task](const PhaseConfig& /*phase*/) { return task; },
          .final_model = config.output_dir / "model"};
}

}  // namespace bert
