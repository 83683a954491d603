#include "train/phase_plan.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <sstream>

#include "core/log.h"
#include "core/progress.h"

namespace bert {
namespace {

// Rank 0 lists the files, so that all ranks agree on them and a folder is walked once.
std::vector<Shard> list_shards(const World& world, const DataSource& source) {
  std::istringstream listing(world.from_root([&] {
    std::string paths;
    for (const Path& path : find_shards(source)) paths += path.string() + '\0';
    return paths;
  }));
  std::vector<Shard> shards;
  for (std::string path; std::getline(listing, path, '\0');) shards.push_back({path});
  return shards;
}

Dataset open_dataset(const World& world, const DataSource& source, const RowLimits& limits) {
  std::vector<Shard> shards = list_shards(world, source);
  std::vector<int64_t> fields(4 * shards.size());
  world.together([&] {
    for (size_t i = world.rank(); i < shards.size(); i += world.size()) {
      const auto [rows, width, predictions, file_bytes] = read_nvidia_header(shards[i].path, limits);
      std::ranges::copy(std::array{rows, width, predictions, file_bytes}, &fields[4 * i]);
      progress::tick();
    }
  });
  world.sum(fields);
  for (size_t i = 0; i < shards.size(); ++i) {
    shards[i].header = {fields[4 * i], fields[4 * i + 1], fields[4 * i + 2], fields[4 * i + 3]};
    if (shards[i].header.rows == 0) log::warn("{} has no rows", shards[i].path.string());
  }

  Dataset dataset(std::move(shards), limits);
  world.together([&] {
    if (dataset.rows() == 0) reject("{} has no rows. Make the shards again", source.place);
    const std::vector<int64_t> blocks = dataset.blocks_to_check();
    for (size_t i = world.rank(); i < blocks.size(); i += world.size()) dataset.read_block(blocks[i]);
  });
  return dataset;
}

void warn_of_likely_mistakes(const PhasePlan& plan) {
  const PhaseConfig& phase = plan.config;
  if (plan.train.max_length() < phase.sequence_length) {
    log::warn("{} has rows of at most {} tokens, and sequence_length is {}. Check that these are this phase's shards",
              phase.train_data.place, plan.train.max_length(), phase.sequence_length);
  }
  if (phase.schedule.warmup_length() > phase.schedule.steps) {
    log::warn("phase {} warms up for {} steps and has only {}, so it never reaches its learning_rate", phase.number,
              phase.schedule.warmup_length(), phase.schedule.steps);
  }
  if (!plan.eval) return;
  const Path& held_out = plan.eval->shards().front().path;
  if (std::ranges::count(plan.train.shards(), held_out, &Shard::path) > 0) {
    log::warn("phase {} both trains and evaluates on {}, so its evaluation is not held out", phase.number,
              held_out.string());
  }
}

}  // namespace

PhasePlan PhasePlan::open(const World& world, const Config& config, const PhaseConfig& phase) {
  progress::enter("checking the data");
  const RowLimits limits{config.model.vocab_size, config.model.type_vocab_size, phase.sequence_length,
                         phase.sentence_task};
  PhasePlan plan{phase, open_dataset(world, phase.train_data, limits)};
  if (!phase.eval_data.paths.empty()) plan.eval = open_dataset(world, phase.eval_data, limits);
  if (phase.epochs) {
    const int64_t samples = std::llround(*phase.epochs * static_cast<double>(plan.train.rows()));
    plan.config.schedule.steps = std::max<int64_t>(1, ceil_div(samples, phase.global_batch_size));
  }
  const Dataset& other = plan.eval ? *plan.eval : plan.train;
  plan.model.limits = {.length = std::max(plan.train.max_length(), other.max_length()),
                       .predictions = std::max(plan.train.max_predictions(), other.max_predictions()),
                       .sentence_task = phase.sentence_task};
  plan.model.gradient_checkpointing = config.gradient_checkpointing;
  warn_of_likely_mistakes(plan);
  return plan;
}

}  // namespace bert
