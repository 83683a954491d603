#include "train/phase_plan.h"

#include <algorithm>
#include <cmath>
#include <memory>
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

// Each rank reads a share of the headers.
std::vector<Shard> read_headers(const World& world, const DataSource& source, const RowLimits& limits) {
  std::vector<Shard> shards = list_shards(world, source);
  std::string mine;
  world.together([&] {
    for (size_t i = world.rank(); i < shards.size(); i += world.size()) {
      mine += read_shard_header(shards[i].path, limits).serialize() + '\0';
      progress::tick();
    }
  });
  const std::vector<std::string> all = world.gather(mine);
  for (size_t rank = 0; rank < all.size(); ++rank) {
    std::istringstream headers(all[rank]);
    std::string text;
    for (size_t i = rank; std::getline(headers, text, '\0'); i += all.size())
      shards[i].header = ShardHeader::parse(text);
  }
  for (const Shard& shard : shards) {
    if (shard.header.blocks.empty()) log::warn("{} has no rows", shard.path.string());
  }
  return shards;
}

// A document of one sentence gives only pairs with label 1.
void check_pairs(const BlockCounts& text, const DataSource& source) {
  if (2 * text.one_sentence_documents <= text.rows) return;
  const std::string message = fmt::format(
      "{}: {} of the {} documents have only one sentence, and a sentence pair needs two. Encode the text with the "
      "--layout that finds its sentences and documents, or set the phase's sentence_task to none",
      source.place, text.one_sentence_documents, text.rows);
  if (text.one_sentence_documents == text.rows) reject("{}", message);
  log::warn("{}", message);
}

Dataset open_dataset(const World& world, const DataSource& source, std::vector<Shard> shards, const RowLimits& limits,
                     const Sampling& sampling) {
  std::unique_ptr<Dataset> dataset;
  world.together([&] {
    dataset = std::make_unique<Dataset>(std::move(shards), limits, sampling);
    if (dataset->rows() == 0) reject("{} has no rows. Make the shards again", source.place);
    if (limits.sentence_task) check_pairs(dataset->text(), source);
    const std::vector<int64_t> blocks = dataset->blocks_to_check();
    for (size_t i = world.rank(); i < blocks.size(); i += world.size()) dataset->read_block(blocks[i], 0);
  });
  return std::move(*dataset);
}

bool lacks_labels(const Shard& shard) { return shard.header.layout == ShardLayout::unmasked; }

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
  RowLimits limits{config.model.vocab_size, config.model.type_vocab_size, phase.sequence_length, phase.sentence_task};
  std::vector<Shard> train = read_headers(world, phase.train_data, limits);
  if (!phase.pairing && std::ranges::all_of(train, lacks_labels)) {
    log::info("phase {} has no sentence task, since its shards hold single segments", phase.number);
    limits.sentence_task = false;
  }
  const Sampling sampling{config.tokenizer ? &*config.tokenizer : nullptr, phase.pairing.value_or(SentenceTask::nsp),
                          phase.masking};
  PhasePlan plan{phase, open_dataset(world, phase.train_data, std::move(train), limits, sampling)};
  plan.config.sentence_task = limits.sentence_task;
  if (!phase.eval_data.paths.empty()) {
    plan.eval = open_dataset(world, phase.eval_data, read_headers(world, phase.eval_data, limits), limits, sampling);
  }
  if (phase.epochs) {
    const int64_t samples = std::llround(*phase.epochs * static_cast<double>(plan.train.rows()));
    plan.config.schedule.steps = std::max<int64_t>(1, ceil_div(samples, phase.global_batch_size));
  }
  const Dataset& other = plan.eval ? *plan.eval : plan.train;
  plan.model.limits = {.length = std::max(plan.train.max_length(), other.max_length()),
                       .predictions = std::max(plan.train.max_predictions(), other.max_predictions()),
                       .sentence_task = limits.sentence_task};
  plan.model.gradient_checkpointing = config.gradient_checkpointing;
  warn_of_likely_mistakes(plan);
  return plan;
}

}  // namespace bert
