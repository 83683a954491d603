#include "report/health.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace bert {
namespace {

constexpr double kSlowFactor = 1.25;

double seconds_per_flop(const RankTimes& rank) { return rank.flops > 0 ? rank.compute / rank.flops : 0; }

// The lower median among the ranks that had work.
double usual_seconds_per_flop(const std::vector<RankTimes>& ranks) {
  std::vector<double> costs;
  for (const RankTimes& rank : ranks) {
    if (rank.flops > 0) costs.push_back(seconds_per_flop(rank));
  }
  std::ranges::sort(costs);
  return costs.at((costs.size() - 1) / 2);
}

}  // namespace

std::optional<std::string> LossWatch::add(int64_t step, double loss) {
  const bool is_first = !smoothed_;
  smoothed_ = 0.8 * smoothed_.value_or(loss) + 0.2 * loss;
  if (is_first || *smoothed_ < lowest_) {
    lowest_ = *smoothed_;
    lowest_step_ = step;
    has_warned_ = false;
  }
  if (*smoothed_ < 1.2 * lowest_ + 0.5 || std::exchange(has_warned_, true)) return std::nullopt;
  return fmt::format(
      "the loss is climbing: it was about {:.2f} at step {}, and is about {:.2f} at step {}. If it stays up, "
      "go back to an earlier checkpoint with --branch-from, a new output_dir, and a lower learning_rate or a "
      "longer warm-up",
      lowest_, lowest_step_, *smoothed_, step);
}

PaceWatch::PaceWatch(std::vector<std::string> hosts, double peak_flops)
    : hosts_(std::move(hosts)), peak_flops_(peak_flops) {
  start_window();
}

void PaceWatch::start_window() {
  window_ = {.ranks = std::vector<RankTimes>(hosts_.size()), .slow_steps = std::vector<int64_t>(hosts_.size())};
}

std::optional<PaceWatch::Report> PaceWatch::add(const StepMetrics& metrics) {
  ++window_.steps;
  window_.flops += metrics.flops;
  window_.save_seconds += metrics.save_seconds;
  window_.batch_was_growing = window_.batch_was_growing || metrics.batch_is_growing;
  const double usual = usual_seconds_per_flop(metrics.ranks);
  const double mean_compute = mean_of(metrics.ranks).compute;
  for (size_t rank = 0; rank < hosts_.size(); ++rank) {
    const RankTimes& times = metrics.ranks[rank];
    window_.ranks[rank].add(times);
    if (seconds_per_flop(times) > kSlowFactor * usual && times.compute > mean_compute) ++window_.slow_steps[rank];
  }
  const double seconds = mean_of(window_.ranks).total();
  if (seconds < window_seconds_ || window_.steps < (seconds < 60 ? 10 : 3)) return std::nullopt;
  Report report{*summary(), find_warnings()};
  window_seconds_ = 60;
  start_window();
  return report;
}

std::optional<std::string> PaceWatch::summary() const {
  if (window_.steps == 0) return std::nullopt;
  const RankTimes mean = mean_of(window_.ranks);
  const double percent = 100 / (mean.total() + window_.save_seconds);
  const double flops = window_.flops / mean.total() / static_cast<double>(hosts_.size());
  return fmt::format(
      "last {}: compute {:.0f}% | data {:.0f}% | communication {:.0f}% | saving {:.0f}% | slowest rank {} | "
      "{:.3g} TFLOP/s per rank{}",
      counted(window_.steps, "step"), mean.compute * percent, mean.data * percent, mean.communication * percent,
      window_.save_seconds * percent, slowest_of(window_.ranks), flops / 1e12,
      peak_flops_ > 0 ? fmt::format(", {:.0f}% of the card's peak", 100 * flops / peak_flops_) : "");
}

std::vector<std::string> PaceWatch::find_warnings() {
  std::vector<std::string> warnings;
  const auto warn_if = [&](bool holds, const std::string& kind, std::string text) {
    if (holds && warned_of_.insert(kind).second) warnings.push_back(std::move(text));
  };
  const RankTimes mean = mean_of(window_.ranks);
  const size_t slow = std::ranges::max_element(window_.slow_steps) - window_.slow_steps.begin();
  warn_if(
      5 * window_.slow_steps[slow] >= 4 * window_.steps, fmt::format("rank {}", slow),
      fmt::format(
          "rank {} on {} stays slow: it takes {:.1f} times as long as the others for the same work, which wait for it. "
          "Look for other programs, shared cores or throttling there, or leave that host out",
          slow, hosts_[slow], seconds_per_flop(window_.ranks[slow]) / usual_seconds_per_flop(window_.ranks)));
  warn_if(
      mean.data > 0.2 * mean.total(), "data",
      fmt::format("the run is bound by data: {:.0f}% of the time goes to waiting for it. Copy the shards to a faster "
                  "disk, or leave each rank a spare core for its reader",
                  100 * mean.data / mean.total()));
  // The rank that waits least is waiting for the network alone. A batch that is still small says nothing of the run.
  const double transfer = std::ranges::min(window_.ranks, {}, &RankTimes::communication).communication;
  warn_if(hosts_.size() > 1 && !window_.batch_was_growing && transfer > 0.3 * mean.total(), "communication",
          fmt::format("the run is bound by communication: {:.0f}% of the time goes to summing gradients. Raise "
                      "the global batch or use fewer ranks, and check the link with bert_doctor",
                      100 * transfer / mean.total()));
  return warnings;
}

}  // namespace bert
