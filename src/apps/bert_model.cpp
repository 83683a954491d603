#include "apps/program.h"
#include "core/folders.h"
#include "core/json.h"
#include "core/log.h"
#include "core/standard_streams.h"
#include "core/text.h"
#include "tasks/model_export.h"
#include "tasks/model_info.h"
#include "tasks/model_use.h"

namespace bert {
namespace {

struct Arguments {
  std::string model;
  std::optional<std::string> data;
  std::string text;
  std::vector<std::string> overrides;
  int top = 5;
  bool as_json = false;
};

CLI::App* declare_export(CLI::App& app, ExportRequest& request) {
  CLI::App* command =
      app.add_subcommand("export", "Write a folder for the Hub: the weights, the tokenizer and a model card");
  // CLI11 would read a Path only up to its first space.
  const auto into = [](auto& path) { return [&path](const std::string& text) { path = text; }; };
  command
      ->add_option_function<std::string>("RUN_OR_CHECKPOINT", into(request.source),
                                         "A run's output_dir gives its latest checkpoint")
      ->required();
  command->add_option_function<std::string>("DIR", into(request.folder), "A new or empty folder")->required();
  command->add_flag(
      "--best", request.takes_best,
      "Take the run's checkpoint with the lowest held-out loss. A run with best_by gives its best in any case");
  command
      ->add_option_function<std::string>(
          "--dtype",
          [&request](const std::string& name) {
            for (const Precision precision : {Precision::fp32, Precision::bf16, Precision::fp16}) {
              if (name == name_of(precision)) request.precision = precision;
            }
          },
          "How the weights are stored; fp32 by default")
      ->transform(CLI::IsMember({"fp32", "bf16", "fp16"}, CLI::ignore_case));
  command
      ->add_option_function<std::string>("--tokenizer", into(request.tokenizer),
                                         "For a run that had none: the one that made its shards")
      ->type_name("PATH");
  return command;
}

void print_scores(const World& world, const Arguments& arguments) {
  Json scores;
  for (const auto& [name, value] : evaluate_model(world, arguments.model, arguments.data, arguments.overrides)) {
    scores[name] = name == "sequences" || name == "masked_tokens" ? Json(static_cast<int64_t>(value)) : Json(value);
  }
  if (world.is_root()) print_text(json_document(scores));
}

void print_guesses(const World& world, const Config& config, const Arguments& arguments) {
  const std::vector<std::vector<Guess>> masks = fill_masks(world, config, arguments.text, arguments.top);
  Json json = Json::array();
  std::string text;
  for (const std::vector<Guess>& guesses : masks) {
    if (masks.size() > 1) text += fmt::format("mask {}:\n", json.size() + 1);
    json.push_back(Json::array());
    for (const Guess& guess : guesses) {
      json.back().push_back({{"token", guess.id}, {"token_str", guess.token}, {"score", guess.probability}});
      text += fmt::format("{:.6f}  {}\n", guess.probability, printable(guess.token));
    }
  }
  if (world.is_root()) print_text(arguments.as_json ? json_document(json) : text);
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  CLI::App app("Evaluates, tries, describes or exports a checkpoint or the Hugging Face folder of an encoder.",
               "bert_model");
  app.footer(
      "Examples:\n  mpiexec -np 4 bert_model evaluate MODEL data/seq128\n"
      "  bert_model fill-mask MODEL \"Paris is the [MASK] of France.\"\n  bert_model info MODEL\n"
      "  bert_model export runs/bert-tiny my-model --dtype bf16");
  app.require_subcommand(1)->fallthrough();
  bert::Arguments arguments;
  CLI::App* evaluate = app.add_subcommand("evaluate", "Print the losses and accuracies over some shards, as JSON");
  CLI::App* fill_mask = app.add_subcommand("fill-mask", "Print the likeliest tokens for each mask token");
  CLI::App* info = app.add_subcommand("info", "Print the sizes, heads, tokenizer and training state");
  for (CLI::App* command : {evaluate, fill_mask, info})
    command->add_option("MODEL", arguments.model, "Its folder")->required();
  evaluate->add_option("DATA", arguments.data,
                       "A shard, a folder or a glob; by default, what a checkpoint's run was evaluated on");
  fill_mask
      ->add_option("TEXT", arguments.text,
                   "With the tokenizer's own mask token, such as [MASK] or <mask>, once or more")
      ->required();
  fill_mask->add_option("--top", arguments.top, "How many tokens; 5 by default")->check(CLI::Range(1, 1 << 26));
  fill_mask->add_flag("--json", arguments.as_json, "Print a list of them for each mask");
  for (CLI::App* command : {evaluate, fill_mask}) {
    command->add_option("SETTINGS", arguments.overrides, "Such as device=cpu, precision=bf16 or tokenizer=vocab.txt")
        ->type_name("KEY=VALUE");
  }
  bert::ExportRequest export_request;
  CLI::App* exporting = bert::declare_export(app, export_request);
  bert::Config config;

  const auto prepare = [&] {
    if (!exporting->parsed()) bert::require_model_folder(arguments.model);
    if (arguments.data && bert::is_model_setting(*arguments.data) && !bert::is_present(*arguments.data)) {
      arguments.overrides.insert(arguments.overrides.begin(), *std::exchange(arguments.data, std::nullopt));
    }
    // Its data is only a stand-in: evaluate settles that later, and fill-mask reads none.
    if (evaluate->parsed() || fill_mask->parsed())
      config = bert::config_for_model(arguments.model, "none", arguments.overrides);
    return bert::JobSetup{.timeout_seconds = config.device.timeout_seconds, .needs_mpi_alone = false};
  };
  return bert::run_program(app, argc, argv, prepare, [&](const bert::World& world, bert::Watchdog&) {
    bert::log::keep_off_stdout();
    for (const std::string& warning : config.warnings) bert::log::warn("{}", warning);
    if (evaluate->parsed()) bert::print_scores(world, arguments);
    if (fill_mask->parsed()) bert::print_guesses(world, config, arguments);
    if (info->parsed()) world.on_root([&] { bert::print_text(bert::describe_model(arguments.model)); });
    if (exporting->parsed())
      world.on_root([&] { bert::print_text(bert::printable(bert::export_for_hub(export_request)) + "\n"); });
  });
}
