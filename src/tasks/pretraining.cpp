#include "tasks/pretraining.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <sstream>

#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "data/share_reader.h"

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

class Pretraining final : public Task {
 public:
  Pretraining(const World& world, const Config& config, PhaseConfig phase)
      : train_(open_shards(world, config, phase, phase.train_data)), max_evaluated_(config.eval.max_sequences) {
    if (!phase.eval_data.paths.empty()) held_out_ = open_shards(world, config, phase, phase.eval_data);
    const Dataset& other = held_out_ ? *held_out_ : train_;
    summary_ = {
        .samples = train_.rows(),
        .description = fmt::format("{} sequences in {}", train_.rows(), counted(std::ssize(train_.shards()), "shard")),
        .fingerprint = train_.fingerprint(),
        .limits = {.length = std::max(train_.max_length(), other.max_length()),
                   .predictions = std::max(train_.max_predictions(), other.max_predictions()),
                   .sentence_task = phase.sentence_task}};
    warn_of_likely_mistakes(phase);
  }

  const Summary& summary() const override { return summary_; }
  const BlockSource& training_data() const override { return train_; }

  void prepare_evaluation(const World& world, const MicroBatchRules& passes) override {
    if (!held_out_) return;
    // A fixed key: runs with different seeds are scored on the same sequences.
    const int64_t size = std::min(max_evaluated_, held_out_->rows());
    ShareReader reader(*held_out_, {.batch_size = size, .batches = 1, .rank = world.rank(), .ranks = world.size()});
    evaluation_set_.emplace(
        world, [&] { return reader.next(); }, size, passes);
  }

  std::optional<NamedValues> evaluate(Evaluator& evaluator, bool /*is_last*/) override {
    if (!evaluation_set_) return NamedValues();
    const std::optional<LossTotals> totals = evaluator.evaluate(*evaluation_set_);
    if (!totals) return std::nullopt;
    return mean_scores(*totals, evaluation_set_->counts()).named(summary_.limits.sentence_task);
  }

 private:
  void warn_of_likely_mistakes(const PhaseConfig& phase) const {
    if (train_.max_length() < phase.sequence_length) {
      log::warn("{} has rows of at most {} tokens, and sequence_length is {}. Check that these are this phase's shards",
                phase.train_data.place, train_.max_length(), phase.sequence_length);
    }
    if (!held_out_) return;
    const Path& first = held_out_->shards().front().path;
    if (std::ranges::count(train_.shards(), first, &Shard::path) > 0) {
      log::warn("phase {} both trains and evaluates on {}, so its evaluation is not held out", phase.number,
                first.string());
    }
  }

  Dataset train_;
  std::optional<Dataset> held_out_;
  int64_t max_evaluated_;
  std::optional<StepBatch> evaluation_set_;
  Summary summary_;
};

}  // namespace

Dataset open_shards(const World& world, const Config& config, PhaseConfig& phase, const DataSource& source) {
  progress::enter("checking the data");
  RowLimits limits{config.model.vocab_size, config.model.type_vocab_size, phase.sequence_length, phase.sentence_task};
  std::vector<Shard> shards = read_headers(world, source, limits);
  if (!phase.pairing && std::ranges::all_of(shards, lacks_labels)) {
    log::info("phase {} has no sentence task, since its shards hold single segments", phase.number);
    phase.sentence_task = limits.sentence_task = false;
  }
  if (!phase.pairing) phase.pairing = config.model.is_albert() ? SentenceTask::sop : SentenceTask::nsp;
  const Sampling sampling{config.tokenizer ? &*config.tokenizer : nullptr, *phase.pairing, phase.masking};
  return open_dataset(world, source, std::move(shards), limits, sampling);
}

std::shared_ptr<Task> open_pretraining(const World& world, const Config& config, const PhaseConfig& phase) {
  return std::make_shared<Pretraining>(world, config, phase);
}

}  // namespace bert
