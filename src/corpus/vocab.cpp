#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"
#include "corpus/commands.h"
#include "corpus/standard_input.h"
#include "corpus/text/file_choice.h"
#include "corpus/vocabulary/bpe_trainer.h"
#include "corpus/vocabulary/character_trainer.h"
#include "corpus/vocabulary/reading.h"
#include "corpus/vocabulary/sentencepiece_trainer.h"
#include "corpus/vocabulary/vocabulary_files.h"
#include "corpus/vocabulary/vocabulary_folder.h"
#include "corpus/vocabulary/wordpiece_trainer.h"

namespace bert {
namespace {

// The rules and the steps of the vocabulary that is to be trained.
Vocabulary plan_steps(VocabularyType type, const CaseOptions& casing) {
  using enum VocabularyType;
  const bool lower_case = casing.lower_case.value_or(type == wordpiece || type == sentencepiece);
  const bool strip_accents = casing.strip_accents.value_or(lower_case);
  if (type == characters) {
    const Pipeline pipeline = character_pipeline(lower_case, strip_accents);
    return {.rules = TextRules::of(TokenizerKind::word_level, pipeline), .pipeline = pipeline};
  }
  if (type == bpe && (lower_case || strip_accents)) {
    reject("--type bpe keeps text as it is written. Leave out --uncased and --strip-accents, or use another --type");
  }
  const TokenizerKind kind = type == bpe         ? TokenizerKind::bpe
                             : type == wordpiece ? TokenizerKind::wordpiece
                                                 : TokenizerKind::sentencepiece;
  const TextRules rules{kind, lower_case, strip_accents};
  return {.rules = rules, .pipeline = rules.pipeline()};
}

void check_size(const VocabOptions& options) {
  if (!options.size && options.type != VocabularyType::characters) {
    reject("--size is required, unless --type is characters. Give the number of tokens, such as 30522");
  }
  if (options.type == VocabularyType::bpe && options.size < kLeastBpeSize) {
    reject("--size has no room for the 256 bytes and the special tokens of --type bpe. Raise it to at least {}",
           kLeastBpeSize);
  }
}

// The commonest first.
template <class Count>
std::vector<WordCount> count_all(const Reading& reading, const Count& count) {
  WordCounts counts;
  read_in_order(reading, count, [&](std::vector<WordCount> words) { counts.add(std::move(words)); });
  std::vector<WordCount> words = counts.take_sorted();
  require_text(std::ranges::any_of(words, [](const WordCount& item) { return !trim(item.word).empty(); }));
  return words;
}

FileContents make_wordpiece(const Reading& reading, int64_t size) {
  std::vector<WordCount> words =
      count_all(reading, [&](const CorpusChunk& chunk) { return count_words(chunk.text, reading.vocabulary.rules); });
  log::info("merging the letters of {} different words", words.size());
  return {{"vocab.txt", join(train_wordpiece(std::move(words), size), "\n") + "\n"}};
}

FileContents make_sentencepiece(const Reading& reading, int64_t size) {
  SentencePieceTrainer trainer;
  read_in_order(
      reading,
      [&](const CorpusChunk& chunk) { return SentencePieceTrainer::prepare(chunk.text, reading.vocabulary.rules); },
      [&](std::vector<std::string> sentences) { trainer.add(std::move(sentences)); });
  require_text(!trainer.is_empty());
  log::info("SentencePiece is training, which may take some minutes");
  return {{"spiece.model", std::move(trainer).train(size)}};
}

FileContents make_bpe(const Reading& reading, int64_t size) {
  std::vector<WordCount> words = count_all(
      reading, [](const CorpusChunk& chunk) { return count_byte_level_words(chunk.text, chunk.passages.spans); });
  log::info("merging the bytes of {} different words", words.size());
  return files_of_new(train_bpe(std::move(words), size));
}

FileContents make_characters(const Reading& reading, std::optional<int64_t> most_tokens) {
  const Pipeline& pipeline = reading.vocabulary.pipeline;
  const auto count = [&](const CorpusChunk& chunk) { return count_characters(chunk.text, pipeline); };
  return files_of_new(train_characters(count_all(reading, count), pipeline, most_tokens));
}

FileContents make_vocabulary(const Reading& reading, const VocabOptions& options) {
  const int64_t size = options.size.value_or(0);
  switch (options.type) {
    case VocabularyType::wordpiece:
      return make_wordpiece(reading, size);
    case VocabularyType::sentencepiece:
      return make_sentencepiece(reading, size);
    case VocabularyType::bpe:
      return make_bpe(reading, size);
    case VocabularyType::characters:
      return make_characters(reading, options.size);
  }
  fail("there is no such type of vocabulary");
}

}  // namespace

void run_vocab(const World& world, const Conversion& conversion, const CaseOptions& casing,
               const VocabOptions& options) {
  check_size(options);
  const Vocabulary planned = plan_steps(options.type, casing);
  TextInput input = conversion.input;
  input.is_white_space_read = options.type == VocabularyType::bpe;
  input.files = choose_text_files(conversion.paths, conversion.output, input);
  const VocabularyFolder folder(conversion.output, conversion.overwrite, input.files);
  const SavedStandardInput saved(world, conversion.paths, conversion.output, input.files);
  const Reading reading{world, input, conversion.count_threads(world), planned};
  const TextRules& rules = planned.rules;
  const TokenizerFiles files = folder.stage(make_vocabulary(reading, options), {rules.lower_case, rules.strip_accents});
  folder.publish();
  if (options.type != VocabularyType::characters && files.vocab_size < options.size) {
    log::warn("the text has only enough for {} tokens, and --size is {}", files.vocab_size, options.size.value_or(0));
  }
  log::info("wrote {} tokens to {}: {}", files.vocab_size, conversion.output.string(), rules.describe());
}

}  // namespace bert
