#include "tasks/pretraining.h"

#include <algorithm>
#include <memory>
#include <ranges>

#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "data/token_shard.h"

namespace bert {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BlockCounts, rows, sequences, tokens, one_sentence_documents)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TokenizerStamp, fingerprint, rules, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShardHeader, layout, width, predictions, file_bytes, blocks, stamp)

namespace {

// Rank 0 lists the files, so that all ranks agree on them and a folder is walked once. Each reads a share of the
// headers.
std::vector<Shard> read_headers(const World& world, const DataSource& source, const RowLimits& limits) {
  const std::vector<Path> paths = world.from_root([&] { return find_shards(source); });
  std::vector<ShardHeader> mine;
  world.together([&] {
    for (size_t i = world.rank(); i < paths.size(); i += world.size()) {
      mine.push_back(read_shard_header(paths[i], limits));
      progress::tick();
    }
  });
  const std::vector<std::vector<ShardHeader>> by_rank = world.gather(mine);
  std::vector<Shard> shards;
  shards.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i)
    shards.push_back({paths[i], by_rank[i % by_rank.size()][i / by_rank.size()]});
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

// The ids still name the same tokens, so the run can go on.
void warn_of_other_steps(const std::vector<Shard>& shards, const TokenizerFiles& tokenizer) {
  const TokenizerStamp stamp = stamp_of(tokenizer);
  const auto other =
      std::ranges::find_if(shards, [&](const Shard& shard) { return shard.header.stamp.has_other_steps_than(stamp); });
  if (other == shards.end()) return;
  log::warn(
      "{} was made with the vocabulary of {}, but with other steps or merges, so the model will be saved with a "
      "tokenizer that cuts text in another way. Set tokenizer to the one that made it, or run bert_data encode again",
      other->path.string(), tokenizer.path.string());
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
  if (sampling.tokenizer != nullptr) warn_of_other_steps(dataset->shards(), *sampling.tokenizer);
  return std::move(*dataset);
}

bool lacks_labels(const Shard& shard) { return shard.header.layout == ShardLayout::unmasked; }

void warn_of_own_masks(const PhaseConfig& phase, const Dataset& data, const DataSource& source) {
  const Shard* premasked = data.find_shard(is_premasked);
  if (phase.mask_shares.are_usual() || premasked == nullptr) return;
  log::warn(
      "{}: {} is pre-masked, so the phase's mlm_probability, mask_replace_prob and random_replace_prob have no effect "
      "on it. Use shards from bert_data encode, or remove those keys",
      source.place, premasked->path.string());
}

// Unasked, only a model with rotary positions gets whole documents. The others' recipes draw some short sequences.
bool wants_whole_documents(const PhaseConfig& phase, const ModelSpec& spec, SentenceTask task) {
  const bool is_rotary = spec.local_attention().is_rotated();
  return phase.whole_documents.value_or(is_rotary && task == SentenceTask::none && !phase.full_sentences);
}

void require_documents(const std::vector<Shard>& shards, const PhaseConfig& phase) {
  for (const Shard& shard : shards) {
    if (shard.header.layout == ShardLayout::tokens) continue;
    reject(
        "{} holds finished rows, and whole_documents makes rows of documents. Remove {}whole_documents, or use shards "
        "from bert_data encode",
        shard.path.string(), phase.key_prefix);
  }
}

class Pretraining final : public Task {
 public:
  Pretraining(const World& world, const Config& config, const PhaseConfig& phase)
      : train_(open_shards(world, config, phase, phase.train_data, phase.sentence_task)),
        max_evaluated_(config.eval.max_sequences) {
    if (!phase.eval_data.paths.empty())
      held_out_ = open_shards(world, config, phase, phase.eval_data, train_.sentence_task());
    const Dataset& other = held_out_ ? *held_out_ : train_;
    summary_ = {
        .samples = train_.rows(),
        .description = fmt::format("{} in {}", train_.describe_size(), counted(std::ssize(train_.shards()), "shard")),
        .fingerprint = train_.fingerprint(),
        .limits = {.length = std::max(train_.max_length(), other.max_length()),
                   .predictions = std::max(train_.max_predictions(), other.max_predictions()),
                   .sentence_task = train_.sentence_task() != SentenceTask::none},
        .ranking_loss = "mlm_loss"};
    warn_of_likely_mistakes(phase);
    if (train_.is_drawn_afresh() && !config.tokenizer->vocabulary.obstacle.empty()) {
      log::warn(
          "{} cannot encode text here: {}. The shards' ids are used as they are, so check that they are this "
          "tokenizer's",
          config.tokenizer->path.string(), config.tokenizer->vocabulary.obstacle);
    }
  }

  const Summary& summary() const override { return summary_; }
  const SampleSource& training_data() const override { return train_; }

  void prepare_evaluation(const World& world, const StepRules& rules) override {
    if (!held_out_) return;
    BatchFeed feed(world, *held_out_,
                   evaluation_reading(*held_out_, held_out_->rows(), max_evaluated_, max_evaluated_));
    evaluation_set_.emplace(world, feed.next({max_evaluated_}), rules);
  }

  std::optional<NamedValues> evaluate(Evaluator& evaluator, bool /*is_last*/) override {
    if (!evaluation_set_) return NamedValues();
    const std::optional<LossSums> sums = evaluator.evaluate(*evaluation_set_);
    if (!sums) return std::nullopt;
    return evaluator.mean_of(*sums, evaluation_set_->counts()).named();
  }

 private:
  void warn_of_likely_mistakes(const PhaseConfig& phase) const {
    if (train_.max_length() < phase.sequence_length) {
      log::warn("{} has rows of at most {} tokens, and sequence_length is {}. Check that these are this phase's shards",
                phase.train_data.place, train_.max_length(), phase.sequence_length);
    }
    warn_of_own_masks(phase, train_, phase.train_data);
    if (!held_out_) return;
    warn_of_own_masks(phase, *held_out_, phase.eval_data);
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

Dataset open_shards(const World& world, const Config& config, const PhaseConfig& phase, const DataSource& source,
                    std::optional<SentenceTask> task) {
  progress::enter("checking the data");
  const ModelSpec spec = config.model.spec();
  // A model with no table of types ignores them, so a shard may have any that a sample can hold.
  const int64_t types = spec.embeddings.type_rows > 0 ? spec.embeddings.type_rows : 256;
  RowLimits limits{spec.vocab_size, types, phase.sequence_length, task != SentenceTask::none};
  std::vector<Shard> shards = read_headers(world, source, limits);
  if (!task && std::ranges::all_of(shards, lacks_labels)) {
    log::info("phase {} has no sentence task, since its shards hold single segments", phase.number);
    task = SentenceTask::none;
  }
  if (phase.whole_documents == true) world.together([&] { require_documents(shards, phase); });
  const SentenceTask drawn = task.value_or(spec.heads.sentence_task);
  const Sampling sampling{config.tokenizer ? &*config.tokenizer : nullptr,
                          drawn,
                          phase.masking,
                          phase.full_sentences,
                          wants_whole_documents(phase, spec, drawn),
                          phase.mask_shares};
  limits.sentence_task = sampling.task != SentenceTask::none;
  return open_dataset(world, source, std::move(shards), limits, sampling);
}

std::shared_ptr<Task> open_pretraining(const World& world, const Config& config, const PhaseConfig& phase) {
  return std::make_shared<Pretraining>(world, config, phase);
}

}  // namespace bert
