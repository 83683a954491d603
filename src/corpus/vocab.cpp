#include <deque>
#include <future>
#include <tuple>
#include <utility>

#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "corpus/commands.h"
#include "corpus/earlier_output.h"
#include "corpus/output_folder.h"
#include "corpus/team.h"
#include "corpus/text/file_choice.h"
#include "corpus/text/text_reader.h"
#include "corpus/text_losses.h"
#include "corpus/vocabulary/sentencepiece_trainer.h"
#include "corpus/vocabulary/wordpiece_trainer.h"

namespace bert {
namespace {

// Threads `prepare` each chunk, and `collect` gets the results in the text's order. So what a full table forgets does
// not depend on the number of threads. It logs what was read, and what the rules lose of it.
template <class Prepare, class Collect>
void read_in_order(const World& world, const TextInput& input, int threads, const TextRules& rules,
                   const Prepare& prepare, const Collect& collect) {
  int64_t bytes = 0;
  for (const Path& file : input.files) bytes += InputFile(file).size();
  const Vocabulary planned{.rules = rules, .pipeline = rules.pipeline()};
  const LossMeter meter(planned, bytes);
  InputReport report;
  LetterCounts letters;
  run_team(world, 1, "reading", bytes, [&](Worker& worker) {
    using Result = std::tuple<decltype(prepare(std::string_view())), InputReport, LetterCounts>;
    std::deque<std::future<Result>> pending;
    const auto collect_down_to = [&](size_t count) {
      for (; pending.size() > count; pending.pop_front()) {
        auto [prepared, met, seen] = pending.front().get();
        collect(std::move(prepared));
        report.add(met);
        letters.add(seen);
      }
    };
    for (const Path& file : input.files) {
      const auto reader = std::make_shared<TextReader>(input, FilePart{file}, 1 << 20);
      int64_t counted = 0;
      for (TextChunk chunk; reader->next(chunk); collect_down_to(threads - 1)) {
        pending.push_back(std::async([&prepare, &meter, reader, own = std::exchange(chunk, {})]() mutable {
          InputReport met;
          reader->split(own, met);
          LetterCounts seen;
          meter.count(own.text, seen);
          return Result(prepare(own.text), std::move(met), std::move(seen));
        }));
        worker.count_done(reader->bytes_read() - std::exchange(counted, reader->bytes_read()));
      }
    }
    collect_down_to(0);
  });
  report.log(input);
  const std::optional<std::string> loss = meter.describe_long_words(letters);
  if (loss && letters.letters_in_long_words == letters.letters) reject("{}", *loss);
  meter.warn(letters, /*is_training=*/true);
}

std::string make_wordpiece(const World& world, const TextInput& input, int threads, const TextRules& rules,
                           int64_t size) {
  WordCounts counts;
  read_in_order(
      world, input, threads, rules, [&](std::string_view text) { return count_words(text, rules); },
      [&](std::vector<WordCount> words) { counts.add(std::move(words)); });
  std::vector<WordCount> words = counts.take_sorted();
  require_text(!words.empty());
  log::info("merging the letters of {} different words", words.size());
  return join(train_wordpiece(std::move(words), size), "\n") + "\n";
}

std::string make_sentencepiece(const World& world, const TextInput& input, int threads, const TextRules& rules,
                               int64_t size) {
  SentencePieceTrainer trainer;
  read_in_order(
      world, input, threads, rules, [&](std::string_view text) { return SentencePieceTrainer::prepare(text, rules); },
      [&](std::vector<std::string> sentences) { trainer.add(std::move(sentences)); });
  require_text(!trainer.is_empty());
  log::info("SentencePiece is training, which may take some minutes");
  return std::move(trainer).train(size);
}

}  // namespace

void run_vocab(const World& world, const Conversion& conversion, const CaseOptions& casing,
               const VocabOptions& options) {
  TextInput input = conversion.input;
  input.files = choose_text_files(conversion.paths, conversion.output);
  const auto find_earlier = [&] { return earlier_vocabulary(conversion.output); };
  const OutputFolder folder(conversion.output, find_earlier, conversion.overwrite, input.files);
  const bool lower_case = casing.lower_case.value_or(true);
  const TextRules rules{options.kind, lower_case, casing.strip_accents.value_or(lower_case)};
  const int threads = conversion.count_threads(world);
  switch (options.kind) {
    case TokenizerKind::wordpiece:
      folder.write({{"vocab.txt", make_wordpiece(world, input, threads, rules, options.size)}});
      break;
    case TokenizerKind::sentencepiece:
      folder.write({{"spiece.model", make_sentencepiece(world, input, threads, rules, options.size)}});
      break;
  }
  const TokenizerFiles files = TokenizerFiles::load(folder.work_folder(), {rules.lower_case, rules.strip_accents});
  folder.write(files.contents);
  folder.publish();
  if (files.vocab_size < options.size) {
    log::warn("the text has only enough for {} tokens, and --size is {}", files.vocab_size, options.size);
  }
  log::info("wrote {} tokens to {}: {}", files.vocab_size, conversion.output.string(), rules.describe());
}

}  // namespace bert
