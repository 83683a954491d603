#include "report/reporter.h"

#include <cmath>
#include <map>

#include "cluster/host.h"
#include "core/json.h"
#include "core/log.h"
#include "report/metrics_file.h"

namespace bert {
namespace {

double nearest_millisecond(double seconds) { return std::round(seconds * 1e3) / 1e3; }

}  // namespace

Reporter::Reporter(const Config& config, const TrainerState& start, const BatchSchedule& batches,
                   const std::vector<std::string>& hosts, double peak_flops, RunSoFar so_far)
    : phase_(start.phase),
      last_step_(start.phase_steps),
      so_far_(std::move(so_far)),
      line_seconds_(config.log.every_seconds),
      batch_varies_(batches.varies()),
      metrics_(rewind_metrics(config.output_dir / kMetricsFile, start), OutputFile::Mode::append),
      events_(events_folder(config.output_dir, start.phase), start.step + 1),
      pace_watch_(hosts, peak_flops) {
  const Path& output_dir = config.output_dir;
  std::filesystem::create_directories(output_dir / "logs");
  log::use_file(output_dir / "logs" / fmt::format("phase-{}.txt", start.phase));
  Recipe hyperparameters = start.recipe;
  hyperparameters["world_size"] = std::to_string(hosts.size());
  events_.add_hyperparameters(hyperparameters);
  if (host::output_is_terminal()) {
    progress_.emplace(fmt::format("phase {}", start.phase), start.phase_steps, ProgressBar::Counts::shown, start.step,
                      [batches](int64_t steps) { return batches.full_batches_in(steps); });
  }
}

void Reporter::step(const StepMetrics& metrics) {
  const Scores& scores = metrics.scores;
  const RankTimes times = mean_of(metrics.ranks);
  const size_t slowest = slowest_of(metrics.ranks);
  const double sequences_per_second = metrics.sequences / times.total();
  Json record = {{"phase", phase_}, {"step", metrics.step}, {"epoch", metrics.epoch}, {"loss", scores.loss()}};
  NamedValues parts;
  for (const MeanLoss& part : scores.parts) {
    if (scores.parts.size() == 1) break;  // it would only repeat the loss
    record[part.name + "_loss"] = part.loss;
    parts.emplace_back(fmt::format("train/{}_loss", part.name), part.loss);
  }
  if (!parts.empty()) events_.add_scalars(metrics.step, parts);
  record.update({{"lr", metrics.learning_rate},
                 {"grad_norm", metrics.grad_norm},
                 {"sequences", std::llround(metrics.sequences)},
                 {"tokens", std::llround(metrics.tokens)},
                 {"sequences_per_second", sequences_per_second},
                 {"tokens_per_second", metrics.tokens / times.total()},
                 {"compute_seconds", times.compute},
                 {"data_seconds", times.data},
                 {"communication_seconds", times.communication},
                 {"save_seconds", metrics.save_seconds},
                 {"slowest_rank", slowest},
                 {"slowest_rank_seconds", metrics.ranks[slowest].compute},
                 {"tflops", metrics.flops / times.total() / 1e12}});
  if (metrics.phase_tokens) record["phase_tokens"] = *metrics.phase_tokens;
  for (const SourceMetrics& source : metrics.sources) {
    record["source_sequences"][source.name] = source.sequences;
    record["source_tokens"][source.name] = source.tokens;
  }
  if (batch_varies_) {
    events_.add_scalars(metrics.step, {{"train/sequences", metrics.sequences}, {"train/tokens", metrics.tokens}});
  }
  if (metrics.loss_scale > 0) {
    record["loss_scale"] = metrics.loss_scale;
    record["overflows"] = metrics.overflows;
    events_.add_scalars(metrics.step, {{"train/loss_scale", metrics.loss_scale}});
  }
  if (metrics.overflows > 0) {
    log::info("step {} overflowed in fp16 and was done again: the loss scale is now {}", metrics.step,
              metrics.loss_scale);
  }
  if (so_far_.earlier_tokens && metrics.phase_tokens)
    record["tokens_seen"] = *so_far_.earlier_tokens + *metrics.phase_tokens;
  record["unix_seconds"] = nearest_millisecond(unix_time());
  record["elapsed_seconds"] = nearest_millisecond(so_far_.seconds());
  metrics_.write(json_line(record) + "\n");
  events_.add_scalars(metrics.step, {{"train/loss", scores.loss()},
                                     {"train/lr", metrics.learning_rate},
                                     {"train/epoch", metrics.epoch},
                                     {"train/samples_per_second", sequences_per_second},
                                     {"train/grad_norm", metrics.grad_norm}});
  log_step(metrics, times.total());
  log::debug("grad norm: {:.4g} | compute (s): {:.3f} | data (s): {:.3f} | communication (s): {:.3f}",
             metrics.grad_norm, times.compute, times.data, times.communication);
  watch(metrics);
  if (progress_) progress_->show(metrics.step, fmt::format("loss {:.3f}", scores.loss()));
}

void Reporter::log_step(const StepMetrics& metrics, double seconds) {
  const bool is_due = !since_line_ || since_line_->seconds() >= line_seconds_ || metrics.step == last_step_;
  if (is_due) since_line_.emplace();
  const std::string batch =
      batch_varies_ ? fmt::format(" | sequences: {:.0f} | tokens: {:.0f}", metrics.sequences, metrics.tokens) : "";
  log::write(log::Level::info,
             fmt::format("phase: {} | epoch: {} | step: {} | loss: {:.3f} | lr: {:.2e} | samples/s: {:.2f} | "
                         "time (s): {:.3f}{}",
                         phase_, metrics.epoch, metrics.step, metrics.scores.loss(), metrics.learning_rate,
                         metrics.sequences / seconds, seconds, batch),
             is_due && !has_only_the_bar() ? log::Reach::everywhere : log::Reach::file_only);
}

void Reporter::watch(const StepMetrics& metrics) {
  if (const auto warning = loss_watch_.add(metrics.step, metrics.scores.loss())) log::warn("{}", *warning);
  if (const auto report = pace_watch_.add(metrics)) {
    log::write(log::Level::info, report->summary, has_only_the_bar() ? log::Reach::file_only : log::Reach::everywhere);
    for (const std::string& warning : report->warnings) log::warn("{}", warning);
  }
}

void Reporter::finish() const {
  if (const auto summary = pace_watch_.summary()) log::info("{}", *summary);
}

void Reporter::evaluation(int64_t step, NamedValues values) {
  Json record = {{"phase", phase_}, {"step", step}};
  std::map<std::string, std::string> lines;  // by set. The pooled values' has no name, and so comes first
  for (auto& [name, value] : values) {
    const size_t slash = name.rfind('/');
    const std::string set = slash == std::string::npos ? "" : name.substr(0, slash);
    name = flat_score_name(name);
    record["eval_" + name] = value;
    lines[set] += fmt::format(" | eval_{}: {:.{}f}", name, value, name.ends_with("total") ? 0 : 3);
    name.insert(0, "eval/");
  }
  metrics_.write(json_line(record) + "\n");
  events_.add_scalars(step, values);
  for (const auto& [set, line] : lines) {
    log::info("evaluation {}at phase {} step {}{}", set.empty() ? "" : fmt::format("of {} ", set), phase_, step, line);
  }
}

}  // namespace bert
