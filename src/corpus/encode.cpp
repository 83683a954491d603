#include <mutex>

#include "core/log.h"
#include "core/stopwatch.h"
#include "corpus/commands.h"
#include "corpus/deduplication.h"
#include "corpus/earlier_output.h"
#include "corpus/id_check.h"
#include "corpus/lddl.h"
#include "corpus/output_folder.h"
#include "corpus/shard_plan.h"
#include "corpus/spooling.h"
#include "corpus/standard_input.h"
#include "corpus/team.h"
#include "corpus/text/file_choice.h"
#include "corpus/text_quality.h"
#include "data/token_shard.h"

namespace bert {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextQuality::Counts, tokens, unknown, units, unreadable_units, distinct)

namespace {

// A block is several times the longest document, so that it always has two: negative pairs are drawn within a block.
constexpr int64_t kBlockTokens = 8 * kMaxDocumentTokens;
constexpr size_t kQualitySlots = 1 << 15;

// The output gets a copy of the tokenizer, unless `keeps_tokenizer` says that it is already there.
std::unique_ptr<const OutputFolder> open_output(const Conversion& conversion, std::vector<Path> inputs,
                                                const TokenizerFiles& tokenizer, bool keeps_tokenizer) {
  const auto find_earlier = [output = conversion.output, keeps_tokenizer] {
    std::vector<Path> files = earlier_shards(output);
    if (!keeps_tokenizer) std::ranges::copy(earlier_tokenizer_copy(output), std::back_inserter(files));
    return files;
  };
  if (!is_folder(tokenizer.path)) inputs.push_back(tokenizer.path);
  for (const auto& [name, content] : tokenizer.contents) inputs.push_back(tokenizer.path / name);
  auto folder = std::make_unique<const OutputFolder>(conversion.output, find_earlier, conversion.overwrite, inputs);
  if (!keeps_tokenizer) folder->write(tokenizer.contents, kTokenizerFolder);
  return folder;
}

void write_blocks(const PlannedShard& shard, const Spool& spool, TokenShardWriter& writer, TextQuality& quality,
                  const Worker& worker) {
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
    writer.add(block);
    quality.add_tokens(block.tokens);
    for (int32_t i = 0; i < block.sentences(); ++i) quality.add_unit(block.tokens_of(i, i + 1));
    written += std::ssize(block.tokens);
    worker.count_done(std::ssize(block.tokens));
  }
}

TextQuality write_shards(const World& world, int threads, const std::vector<PlannedShard>& plan, const Spool& spool,
                         const Tokenizer& tokenizer) {
  TextQuality own(tokenizer.unk_id(), kQualitySlots);
  std::mutex mutex;
  std::atomic<size_t> next = world.rank();
  run_team(world, threads, "writing shards", spool.tokens(), [&](Worker& worker) {
    TextQuality quality(tokenizer.unk_id(), kQualitySlots);
    // Finishing a shard waits for the disk, so the next one is written first.
    std::unique_ptr<TokenShardWriter> unfinished;
    for (size_t index = 0; !worker.must_stop() && (index = next.fetch_add(world.size())) < plan.size();) {
      const PlannedShard& shard = plan[index];
      auto writer = std::make_unique<TokenShardWriter>(spool.folder / shard_name(shard.is_held_out, shard.number),
                                                       tokenizer.files(), shard.counts);
      write_blocks(shard, spool, *writer, quality, worker);
      if (unfinished) unfinished->finish();
      unfinished = std::move(writer);
    }
    if (unfinished) unfinished->finish();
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

void encode_documents(const World& world, int threads, TextInput input, const Tokenizer& tokenizer,
                      const EncodeOptions& options, const Path& folder) {
  if (input.ids_field) world.on_root([&] { check_ids_against_tokenizer(input, tokenizer); });
  SpooledText text = spool_text(world, threads, std::move(input), tokenizer, folder);
  if (options.deduplicates) text.spool.entries = world.from_root([&] { return without_repeats(text.spool).entries; });
  const std::vector<PlannedShard> plan =
      world.from_root([&] { return plan_shards(text.spool, options.holdout_share, options.most_shards); });
  const TextQuality quality = write_shards(world, threads, plan, text.spool, tokenizer);
  log_summary(plan);
  quality.warn("sentences", text.long_words);
}

// A user who names a column wants its text, whatever the other columns are.
bool is_from_lddl(const TextInput& input, const EncodeOptions& options) {
  if (input.text_field || input.ids_field || !is_lddl_file(input.files[0])) return false;
  if (options.holdout_share > 0 || options.deduplicates || options.most_shards || input.layout) {
    reject(
        "{} holds LDDL's finished pairs, which are copied file by file, so --holdout, --deduplicate, --shards and "
        "--layout cannot apply. Leave them out. To evaluate, encode pairs of other documents into another folder",
        input.files[0].string());
  }
  return true;
}

}  // namespace

void run_encode(const World& world, const Conversion& conversion, const TokenizerChoice& choice,
                const EncodeOptions& options) {
  const Stopwatch watch;
  std::unique_ptr<const Tokenizer> tokenizer;
  world.together([&] { tokenizer = std::make_unique<Tokenizer>(choice.load()); });
  TextInput input = conversion.input;
  input.is_white_space_read = tokenizer->reads_white_space();
  input.vocabulary_size = tokenizer->size();
  std::unique_ptr<const OutputFolder> folder;
  bool keeps_tokenizer = false;
  world.on_root([&] {
    const TokenizerFiles& files = tokenizer->files();
    input.files = choose_text_files(conversion.paths, conversion.output, input,
                                    [&](const Path& file) { return files.owns(file); });
    keeps_tokenizer = holds_tokenizer(conversion.output, files);
    folder = open_output(conversion, input.files, files, keeps_tokenizer);
  });
  log::info("{} has {} tokens; the text is {}", choice.path.string(), tokenizer->size(),
            tokenizer->vocabulary().rules.describe());

  const int threads = conversion.count_threads(world);
  const SavedStandardInput saved(world, conversion.paths, conversion.output, input.files);
  const Path work_folder = OutputFolder::work_folder_of(conversion.output);
  if (world.from_root([&] { return is_from_lddl(input, options); })) {
    write_lddl_shards(world, threads, input.files, *tokenizer, work_folder);
  } else {
    encode_documents(world, threads, std::move(input), *tokenizer, options, work_folder);
  }
  world.on_root([&] {
    note_tokenizers_owner(conversion.output, keeps_tokenizer);
    folder->publish();
  });
  log::info("wrote {} in {:.1f} s. Train with tokenizer={} and train_data={}", conversion.output.string(),
            watch.seconds(), (conversion.output / kTokenizerFolder).string(), conversion.output.string());
}

}  // namespace bert
