#include "tasks/shard_sets.h"

#include <algorithm>
#include <map>
#include <memory>
#include <ranges>
#include <set>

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

// A link to a shard is that shard.
Path real_path_of(const Shard& shard) {
  std::error_code fault;
  const Path real = std::filesystem::canonical(shard.path, fault);
  return fault ? shard.path : real;
}

void warn_of_shared_shards(const DataSource& data, const std::vector<std::vector<Shard>>& by_set) {
  std::map<Path, size_t> first_set;
  for (size_t set = 0; set < by_set.size(); ++set) {
    std::set<size_t> named;
    for (const Shard& shard : by_set[set]) {
      progress::tick();
      const size_t other = first_set.try_emplace(real_path_of(shard), set).first->second;
      if (other == set || !named.insert(other).second) continue;
      log::warn(
          "{}: {} and {} both have {}, so {}", data.place, data.parts[other].name, data.parts[set].name,
          shard.path.string(),
          data.use == DataSource::Use::training
              ? "it is repeated more often than the passes of either say. Give it to one source, with both weights"
              : "it counts twice in the pooled values. Give it to one set");
    }
  }
}

}  // namespace

std::vector<Dataset> open_shards(const World& world, const Config& config, const PhaseConfig& phase,
                                 const DataSource& data, std::optional<SentenceTask> task) {
  progress::enter("checking the data");
  const ModelSpec spec = config.model.spec();
  // A model with no table of types ignores them, so a shard may have any that a sample can hold.
  const int64_t types = spec.embeddings.type_rows > 0 ? spec.embeddings.type_rows : 256;
  RowLimits limits{spec.vocab_size, types, phase.sequence_length, task != SentenceTask::none};
  std::vector<std::vector<Shard>> by_set;
  for (const DataSource& set : data.sets()) by_set.push_back(read_headers(world, set, limits));
  if (by_set.size() > 1 && world.is_root()) warn_of_shared_shards(data, by_set);
  if (!task && std::ranges::all_of(by_set | std::views::join, lacks_labels)) {
    log::info("phase {} has no sentence task, since its shards hold single segments", phase.number);
    task = SentenceTask::none;
  }
  if (phase.whole_documents == true) {
    world.together([&] {
      for (const std::vector<Shard>& shards : by_set) require_documents(shards, phase);
    });
  }
  const SentenceTask drawn = task.value_or(spec.heads.sentence_task);
  const Sampling sampling{config.tokenizer ? &*config.tokenizer : nullptr,
                          drawn,
                          phase.masking,
                          phase.full_sentences,
                          wants_whole_documents(phase, spec, drawn),
                          phase.mask_shares};
  limits.sentence_task = sampling.task != SentenceTask::none;
  std::vector<Dataset> datasets;
  datasets.reserve(by_set.size());
  for (size_t i = 0; i < by_set.size(); ++i) {
    datasets.push_back(open_dataset(world, data.sets()[i], std::move(by_set[i]), limits, sampling));
  }
  return datasets;
}

}  // namespace bert
