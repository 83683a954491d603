#include "job/source_use.h"

#include <algorithm>
#include <utility>

#include "core/log.h"
#include "core/optional_reads.h"
#include "core/text.h"

namespace bert {
namespace {

constexpr double kManyPasses = 4;
// BERT's own recipe makes about 40 passes over its one set of data.
constexpr double kManyPassesOverAll = 100;
// A warning needs no exact count, so it costs a launch only the first samples.
constexpr int64_t kTokensReadForPasses = 1 << 16;

std::string title_of(const std::string& name) { return name.empty() ? "train_data" : "source " + name; }

std::string format_passes(double passes) {
  return passes < 100 ? fmt::format("{:.3g}", passes) : fmt::format("{:.0f}", passes);
}

void warn_of_odd_use(int phase, const Mixture& mixture, const Mixture::Source& source, double passes) {
  if (passes == 0) {
    log::warn("phase {} ends before source {} is due a sequence. Raise its weight, or remove it", phase, source.name);
  } else if (passes > kManyPasses) {
    log::warn("phase {} repeats source {}: {} passes over it may teach the model its text by heart. {}", phase,
              source.name, format_passes(passes),
              mixture.sources.size() > 1 ? "Lower its weight, give it more data, or shorten the phase"
                                         : "Give it more data, or shorten the phase");
  }
}

void warn_of_many_passes(const PhasePlan& plan, const Mixture::Source& source) {
  if (plan.config.key_prefix.empty()) return;  // in fine-tuning, many epochs over a few rows are usual
  // A bad row is left for the step that meets it, which saves the steps before.
  const double passes = unless_bad_input([&] {
    StepForecast forecast(*source.samples, plan.order_key, source.epoch_positions, kTokensReadForPasses);
    return source.passes_at(forecast.position_after(plan.batches, plan.schedule.steps));
  });
  if (passes < kManyPassesOverAll) return;
  log::warn(
      "phase {} makes about {} passes over its data ({}), so the model may learn the text by heart. Check that "
      "{}train_data names all of it, or shorten the phase",
      plan.config.number, format_passes(passes), plan.task->summary().description, plan.config.key_prefix);
}

}  // namespace

SourcePlaces resumed_places(const PhasePlan& plan, const TrainerState& saved) {
  std::vector<Mixture::Source> earlier;
  earlier.reserve(saved.places.size());
  for (const SourcePlace& place : saved.places) {
    earlier.push_back({.fingerprint = fingerprint_of_source(saved.recipe, place.name), .name = place.name});
  }
  const Mixture mixture = plan.task->training_data();
  const std::vector<int64_t> forerunners = mixture.forerunners_in(earlier);
  SourcePlaces places = mixture.first_places();
  for (size_t i = 0; i < places.size(); ++i) {
    const std::string& name = mixture.sources[i].name;
    if (forerunners[i] < 0) {
      log::info("{} is new in phase {}, and starts at its beginning", title_of(name), saved.phase);
      continue;
    }
    places[i] = saved.places[forerunners[i]];
    if (const std::string old_name = std::exchange(places[i].name, name); old_name != name) {
      log::info("{} has the shards that {} had, and goes on where that was", title_of(name), title_of(old_name));
    }
  }
  return places;
}

void tell_of_planned_use(const PhasePlan& plan, const SourcePlaces& places, int64_t step) {
  const Mixture mixture = plan.task->training_data();
  if (!plan.config.trains()) return;
  if (!mixture.has_names()) return warn_of_many_passes(plan, mixture.sources.front());
  MixtureForecast forecast = plan.forecast();
  // Only the steps to come are foretold, since those before may have had other weights.
  const std::vector<MixtureForecast::Use> before = forecast.use_in(plan.batches, step);
  const std::vector<MixtureForecast::Use> after = forecast.use_in(plan.batches, std::max(step, plan.schedule.steps));
  for (size_t i = 0; i < places.size(); ++i) {
    const Mixture::Source& source = mixture.sources[i];
    const double tokens = static_cast<double>(places[i].tokens) + after[i].tokens - before[i].tokens;
    const double passes =
        source.passes_at(static_cast<double>(places[i].position) + after[i].position - before[i].position);
    log::info("source {} of phase {}: {:.4g}% of the sequences | {:.0f} tokens | {} passes over its {}", source.name,
              plan.config.number, 100 * source.share, tokens, format_passes(passes), source.description);
    warn_of_odd_use(plan.config.number, mixture, source, passes);
  }
}

void tell_of_use_so_far(const PhasePlan& plan, const TrainerState& state) {
  const Mixture mixture = plan.task->training_data();
  if (!mixture.has_names()) return;
  for (size_t i = 0; i < state.places.size(); ++i) {
    const SourcePlace& place = state.places[i];
    log::info("source {} up to phase {} step {}: {} | {} tokens | {} passes", place.name, state.phase, state.step,
              counted(place.sequences, "sequence"), place.tokens,
              format_passes(mixture.sources[i].passes_at(static_cast<double>(place.position))));
  }
}

std::vector<SourceMetrics> use_between(const SourcePlaces& before, const SourcePlaces& after) {
  std::vector<SourceMetrics> uses;
  for (size_t i = 0; i < after.size(); ++i) {
    if (after[i].name.empty()) continue;
    uses.push_back({after[i].name, after[i].sequences - before[i].sequences, after[i].tokens - before[i].tokens});
  }
  return uses;
}

}  // namespace bert
