#include <algorithm>
#include <ranges>

#include "core/folders.h"
#include "core/log.h"
#include "core/text.h"
#include "corpus/commands.h"
#include "corpus/standard_input.h"
#include "corpus/text/file_choice.h"
#include "corpus/vocabulary/reading.h"
#include "corpus/vocabulary/text_sample.h"
#include "corpus/vocabulary/vocabulary_folder.h"
#include "corpus/vocabulary/word_choice.h"

namespace bert {
namespace {

std::vector<Path> files_read(std::vector<Path> files, const TokenizerFiles& old, const ExtendOptions& options) {
  if (!options.list.empty()) files.push_back(options.list);
  const Path folder = is_folder(old.path) ? old.path : std::filesystem::absolute(old.path).parent_path();
  std::ranges::copy_if(list_folder(folder), std::back_inserter(files),
                       [&](const Path& file) { return old.owns(file); });
  return files;
}

// An earlier added token may be cut out of the middle of a word, for one.
void require_own_ids(const Tokenizer& extended, const std::vector<NewWord>& words) {
  int32_t id = extended.size() - narrow<int32_t>(words.size());
  for (const NewWord& word : words) {
    if (std::ranges::count(extended.encode(word.text), id++) == 1) continue;
    reject("'{}' would never get its new id, since the tokenizer cuts it apart first. Leave it out of --add-file",
           printable(trim(word.text)));
  }
}

void log_words(const std::vector<NewWord>& words, int64_t first_id) {
  constexpr size_t kShownWords = 200;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(words.size(), kShownWords); ++i)
    names.push_back(fmt::format("'{}'", printable(words[i].text)));
  log::info("added {}, with ids {} to {}: {}{}", counted(std::ssize(words), "word"), first_id,
            first_id + std::ssize(words) - 1, join(names, ", "),
            words.size() > kShownWords ? ", and the others that tokenizer.json has" : "");
}

void log_saving_for_each_use(const std::vector<NewWord>& words) {
  double saving = 0;
  for (const NewWord& word : words) saving += static_cast<double>(word.saving);
  log::info("each use of one saves {:.1f} tokens on average. Give INPUT to measure that on a text",
            saving / static_cast<double>(words.size()));
}

void log_saving(const TextSample& sample, const Tokenizer& old, const Tokenizer& extended) {
  int64_t before = 0;
  int64_t after = 0;
  for (const std::string& line : sample.lines()) {
    before += std::ssize(old.encode(line));
    after += std::ssize(extended.encode(line));
  }
  const std::string where =
      sample.stride() == 1 ? "the text's lines" : fmt::format("one in {} of the text's lines", sample.stride());
  log::info("they save {} of the {} tokens in {}, which is {:.2f}%", before - after, before, where,
            100 * static_cast<double>(before - after) / static_cast<double>(std::max<int64_t>(before, 1)));
}

}  // namespace

void run_extend(const World& world, const Conversion& conversion, const TokenizerChoice& choice,
                const ExtendOptions& options) {
  const Tokenizer old(choice.load());
  const WordAdder adder(old);
  TextInput input = conversion.input;
  input.is_white_space_read = old.reads_white_space();
  if (!conversion.paths.empty()) input.files = choose_text_files(conversion.paths, conversion.output, input);
  const VocabularyFolder folder(conversion.output, conversion.overwrite, files_read(input.files, old.files(), options));
  const SavedStandardInput saved(world, conversion.paths, conversion.output, input.files);
  std::vector<NewWord> words;
  if (!options.count) words = listed_words(adder, read_word_list(options.list));

  TextSample sample;
  if (!input.files.empty()) {
    WordCounts counts;
    const auto prepare = [&](const CorpusChunk& chunk) {
      return std::pair(options.count ? adder.count_words(chunk.text) : std::vector<WordCount>(), chunk.text);
    };
    read_in_order({world, input, conversion.count_threads(world), old.vocabulary()}, prepare, [&](auto prepared) {
      counts.add(std::move(prepared.first));
      sample.add(prepared.second);
    });
    require_text(!sample.lines().empty());
    if (options.count) words = most_useful_words(adder, counts.take_sorted(), *options.count);
  }

  const Tokenizer extended(folder.stage(files_of_extension(adder.with(words), old.files()), {}));
  require_own_ids(extended, words);
  folder.publish();
  log_words(words, old.size());
  input.files.empty() ? log_saving_for_each_use(words) : log_saving(sample, old, extended);
  log::info("wrote {} tokens to {}. Encode the text with it, and give it as tokenizer beside the model's init_from",
            extended.size(), conversion.output.string());
}

}  // namespace bert
