#include <mutex>

#include "core/log.h"
#include "core/stopwatch.h"
#include "corpus/commands.h"
#include "corpus/output_folder.h"
#include "corpus/shard_plan.h"
#include "corpus/spooling.h"
#include "corpus/team.h"
#include "corpus/text_quality.h"
#include "data/token_shard.h"

namespace bert {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextQuality::Counts, tokens, unknown, units, distinct)

namespace {

// A block is several times the longest document, so that it always has two: negative pairs are drawn within a block.
constexpr int64_t kBlockTokens = 8 * kMaxDocumentTokens;
constexpr size_t kQualitySlots = 1 << 15;

// Shards are named as NVIDIA's are, so that a phase's train_data and eval_data can be the same folder.
std::string name_of(const PlannedShard& shard) {
  return fmt::format("corpus_{}_{:04}.hdf5", shard.is_held_out ? "test" : "training", shard.number);
}

bool is_written_by_encode(const std::string& name) {
  return (name.starts_with("corpus_training_") || name.starts_with("corpus_test_")) && name.ends_with(".hdf5");
}

bool holds_copy(const Path& folder, const TokenizerFiles& tokenizer) {
  try {
    return TokenizerFiles::exists_in(folder) && stamp_of(TokenizerFiles::load(folder)) == stamp_of(tokenizer);
  } catch (const Error&) {
    return false;  // --overwrite may replace a damaged one
  }
}

// The output gets a copy of the tokenizer, unless that very one is already there, as after vocab --output
// DIR/tokenizer.
std::unique_ptr<const OutputFolder> open_output(const Conversion& conversion, const TokenizerFiles& tokenizer) {
  const Path copy = conversion.output / kTokenizerFolder;
  const bool has_copy = holds_copy(copy, tokenizer);
  if (!has_copy && is_folder(copy)) {
    for (const Path& entry : std::filesystem::directory_iterator(copy)) {
      if (TokenizerFiles::is_file_name(entry.filename().string())) continue;
      reject("{} is where the tokenizer's copy would go, but it holds {}. Give --output another folder", copy.string(),
             entry.filename().string());
    }
  }
  const auto is_ours = [has_copy](const std::string& name) {
    return is_written_by_encode(name) || (!has_copy && name == kTokenizerFolder);
  };
  auto folder = std::make_unique<const OutputFolder>(conversion.output, is_ours, conversion.overwrite);
  if (!has_copy) folder->write(tokenizer.contents, kTokenizerFolder);
  return folder;
}

void write_shard(const PlannedShard& shard, const Spool& spool, const Tokenizer& tokenizer, TextQuality& quality,
                 const Worker& worker) {
  TokenShardWriter writer(spool.folder / name_of(shard), tokenizer.files(), shard.counts);
  SpoolReader reader(spool, shard.first_token);
  SpooledDocument document;
  TokenBlock block;
  const int64_t blocks = std::max<int64_t>(1, (shard.counts.tokens + kBlockTokens / 2) / kBlockTokens);
  for (int64_t index = 1, written = 0, number = shard.first_document; index <= blocks && !worker.must_stop(); ++index) {
    block.tokens.clear();
    block.sentence_offsets.resize(1);
    block.document_offsets.resize(1);
    const int64_t wanted = shard.counts.tokens * index / blocks - written;
    for (; std::ssize(block.tokens) < wanted && reader.next(document); number += document.is_cut ? 0 : 1) {
      if (shard.holdout.holds(number) != shard.is_held_out) continue;
      const int32_t start = block.sentence_offsets.back();
      reader.append_tokens(document, block.tokens);
      for (const int32_t end : document.sentence_ends) block.sentence_offsets.push_back(start + end);
      block.document_offsets.push_back(block.sentences());
    }
    quality.add_tokens(block.tokens);
    for (int32_t i = 0; i < block.sentences(); ++i) quality.add_unit(block.tokens_of(i, i + 1));
    writer.add(block);
    written += std::ssize(block.tokens);
    worker.count_done(std::ssize(block.tokens));
  }
  writer.finish();
}

TextQuality write_shards(const World& world, int threads, const std::vector<PlannedShard>& plan, const Spool& spool,
                         const Tokenizer& tokenizer) {
  TextQuality own(tokenizer.unk_id(), kQualitySlots);
  std::mutex mutex;
  std::atomic<size_t> next = world.rank();
  run_team(world, threads, "writing shards", spool.tokens(), [&](Worker& worker) {
    TextQuality quality(tokenizer.unk_id(), kQualitySlots);
    for (size_t index = 0; !worker.must_stop() && (index = next.fetch_add(world.size())) < plan.size();) {
      write_shard(plan[index], spool, tokenizer, quality, worker);
    }
    const std::lock_guard lock(mutex);
    own.add(quality.counts());
  });
  TextQuality whole(tokenizer.unk_id(), kQualitySlots);
  for (const TextQuality::Counts& counts : world.gather(own.counts())) whole.add(counts);
  return whole;
}

void log_summary(const std::vector<PlannedShard>& plan) {
  BlockCounts all;
  int64_t cuts = 0;
  for (const bool is_held_out : {false, true}) {
    BlockCounts sum;
    int64_t shards = 0;
    for (const PlannedShard& shard : plan) {
      if (shard.is_held_out != is_held_out) continue;
      sum += shard.counts;
      cuts += shard.cuts;
      ++shards;
    }
    all += sum;
    if (shards == 0) continue;
    log::info("{}: {} documents, {} sentences and {} tokens in {} {}", is_held_out ? "held out" : "training", sum.rows,
              sum.sequences, sum.tokens, shards, shards == 1 ? "shard" : "shards");
  }
  if (cuts > 0) log::info("documents of over {} tokens were cut, in {} places", kMaxDocumentTokens, cuts);
  if (2 * all.one_sentence_documents <= all.rows) return;
  log::warn(
      "{} of the {} documents have only one sentence, and a sentence pair needs two. If lines are sentences, put blank "
      "lines between documents; if they are paragraphs, pass --layout paragraphs; or train with sentence_task: none",
      all.one_sentence_documents, all.rows);
}

}  // namespace

void run_encode(const World& world, const Conversion& conversion, const TokenizerChoice& choice,
                const EncodeOptions& options) {
  const Stopwatch watch;
  std::unique_ptr<const Tokenizer> tokenizer;
  world.together([&] { tokenizer = std::make_unique<Tokenizer>(choice.load()); });
  TextInput input = conversion.input;
  std::unique_ptr<const OutputFolder> folder;
  world.on_root([&] {
    input.find_files(conversion.paths, conversion.output,
                     [&](const Path& file) { return tokenizer->files().owns(file); });
    folder = open_output(conversion, tokenizer->files());
  });
  log::info("{} has {} tokens; the text is {}", choice.path.string(), tokenizer->size(),
            tokenizer->vocabulary().rules.describe());

  const int threads = conversion.count_threads(world);
  const Spool spool =
      spool_text(world, threads, std::move(input), *tokenizer, OutputFolder::work_folder_of(conversion.output));
  const std::vector<PlannedShard> plan =
      world.from_root([&] { return plan_shards(spool, options.holdout_share, options.most_shards); });
  const TextQuality quality = write_shards(world, threads, plan, spool, *tokenizer);
  world.on_root([&] { folder->publish(); });
  log_summary(plan);
  quality.warn("sentences");
  log::info("wrote {} in {:.1f} s. Train with tokenizer={} and train_data={}", conversion.output.string(),
            watch.seconds(), (conversion.output / kTokenizerFolder).string(), conversion.output.string());
}

}  // namespace bert
