#include "train/reporter.h"

#include <array>
#include <limits>

#include "core/json.h"
#include "core/log.h"
#include "core/text.h"
#include "dist/host.h"

namespace bert {
namespace {

// Returns the path of metrics.jsonl, rid of this phase's later steps and of a line that a kill cut short.
Path rewind_metrics(const Path& output_dir, int phase, int64_t step) {
  Path path = output_dir / "metrics.jsonl";
  if (!is_file(path)) return path;
  const std::string text = read_file(path, std::numeric_limits<int64_t>::max());
  std::string kept;
  for (const std::string_view line : split_lines(text)) {
    const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object()) continue;
    if (record.value("phase", Json()) == phase && record.value("step", Json()) > step) continue;
    kept.append(line).push_back('\n');
  }
  if (kept != text) replace_file(path, kept);
  return path;
}

}  // namespace

Reporter::Reporter(const Path& output_dir, const TrainerState& start, bool sentence_task, int ranks)
    : phase_(start.phase),
      sentence_task_(sentence_task),
      metrics_(rewind_metrics(output_dir, start.phase, start.step), OutputFile::Mode::append),
      events_(output_dir / "tensorboard" / fmt::format("phase-{}", start.phase), start.step + 1) {
  std::filesystem::create_directories(output_dir / "logs");
  log::use_file(output_dir / "logs" / fmt::format("phase-{}.txt", start.phase));
  Recipe hyperparameters = start.recipe;
  hyperparameters["world_size"] = std::to_string(ranks);
  events_.add_hyperparameters(hyperparameters);
  if (host::output_is_terminal()) progress_.emplace(start.phase, start.step, start.phase_steps);
}

void Reporter::step(const StepMetrics& metrics) {
  const Scores& scores = metrics.scores;
  const double sequences_per_second = static_cast<double>(metrics.sequences) / metrics.seconds();
  Json record = {{"phase", phase_},
                 {"step", metrics.step},
                 {"epoch", metrics.epoch},
                 {"loss", scores.loss()},
                 {"mlm_loss", scores.mlm_loss},
                 {"nsp_loss", scores.nsp_loss},
                 {"lr", metrics.learning_rate},
                 {"grad_norm", metrics.grad_norm},
                 {"sequences_per_second", sequences_per_second},
                 {"tokens_per_second", static_cast<double>(metrics.tokens) / metrics.seconds()},
                 {"compute_seconds", metrics.compute_seconds},
                 {"data_seconds", metrics.data_seconds},
                 {"communication_seconds", metrics.communication_seconds},
                 {"save_seconds", metrics.save_seconds}};
  if (metrics.loss_scale > 0) {
    record["loss_scale"] = metrics.loss_scale;
    record["overflows"] = metrics.overflows;
    events_.add_scalars(metrics.step, {{"train/loss_scale", metrics.loss_scale}});
  }
  if (metrics.overflows > 0) {
    log::info("step {} overflowed in fp16 and was done again: the loss scale is now {}", metrics.step,
              metrics.loss_scale);
  }
  metrics_.write(json_line(record) + "\n");
  events_.add_scalars(metrics.step, {{"train/loss", scores.loss()},
                                     {"train/lr", metrics.learning_rate},
                                     {"train/epoch", metrics.epoch},
                                     {"train/samples_per_second", sequences_per_second},
                                     {"train/mlm_loss", scores.mlm_loss},
                                     {"train/nsp_loss", scores.nsp_loss},
                                     {"train/grad_norm", metrics.grad_norm}});
  log::info("phase: {} | epoch: {} | step: {} | loss: {:.3f} | lr: {:.2e} | samples/s: {:.2f} | time (s): {:.3f}",
            phase_, metrics.epoch, metrics.step, scores.loss(), metrics.learning_rate, sequences_per_second,
            metrics.seconds());
  log::debug("grad norm: {:.4g} | compute (s): {:.3f} | data (s): {:.3f} | communication (s): {:.3f}",
             metrics.grad_norm, metrics.compute_seconds, metrics.data_seconds, metrics.communication_seconds);
  if (progress_) progress_->show(metrics.step);
}

void Reporter::evaluation(int64_t step, const Scores& scores) {
  std::vector<std::pair<std::string, double>> values = {
      {"loss", scores.loss()}, {"mlm_loss", scores.mlm_loss}, {"mlm_accuracy", scores.mlm_accuracy}};
  if (sentence_task_) {
    values.emplace_back("nsp_loss", scores.nsp_loss);
    values.emplace_back("nsp_accuracy", scores.nsp_accuracy);
  }
  Json record = {{"phase", phase_}, {"step", step}};
  std::string line = fmt::format("evaluation at phase {} step {}", phase_, step);
  for (auto& [name, value] : values) {
    record["eval_" + name] = value;
    line += fmt::format(" | eval_{}: {:.3f}", name, value);
    name.insert(0, "eval/");
  }
  metrics_.write(json_line(record) + "\n");
  events_.add_scalars(step, values);
  log::info("{}", line);
}

void write_status(const Path& output_dir, RunState state, int phase, int64_t step, const std::string& reason) {
  constexpr std::array kNames = {"running", "paused", "finished", "diverged", "failed"};
  const char* name = kNames.at(static_cast<size_t>(state));
  replace_file(output_dir / "status.json",
               json_document({{"state", name}, {"phase", phase}, {"step", step}, {"reason", reason}}));
}

}  // namespace bert
