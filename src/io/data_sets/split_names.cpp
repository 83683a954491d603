#include "io/data_sets/split_names.h"

#include <algorithm>
#include <vector>

#include "core/text.h"

namespace bert {
namespace {

constexpr const char* kSeparatorsAndDigits = "-._ /=0123456789";

// "train" for train-00000-of-00002-4b4b.parquet, train_3.jsonl and Hive's split=train.
std::string without_numbering(std::string name) {
  if (name.starts_with("split=")) name.erase(0, name.find('=') + 1);
  name.resize(std::min({name.find('.'), name.find("-of-"), name.size()}));
  name.resize(name.find_last_not_of(kSeparatorsAndDigits) + 1);
  return name;
}

// Those of its folders and its own, down to the first that is a usual split: test/train.csv is no training file.
std::vector<std::string> deciding_names(const Path& file) {
  std::vector<std::string> names;
  for (const Path& part : file) {
    names.push_back(to_lower(part.string()));
    if (usual_split(without_numbering(names.back()))) break;
  }
  return names;
}

std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words;
  for (size_t start = 0; (start = text.find_first_not_of(kSeparatorsAndDigits, start)) != std::string_view::npos;) {
    start += words.emplace_back(text.substr(start, text.find_first_of(kSeparatorsAndDigits, start) - start)).size();
  }
  return words;
}

// The last word decides, since a corpus may itself be called test_corpus.
std::optional<std::string> last_usual_split(const std::vector<std::string>& words) {
  const auto last = std::find_if(words.rbegin(), words.rend(), usual_split);
  return last == words.rend() ? std::nullopt : usual_split(*last);
}

}  // namespace

std::optional<std::string> usual_split(std::string_view word) {
  if (is_any_of(word, {"train", "training"})) return kTrainingSplit;
  if (is_any_of(word, {"validation", "valid", "val", "dev"})) return kValidationSplit;
  if (is_any_of(word, {"test", "testing", "eval", "evaluation"})) return kTestSplit;
  return std::nullopt;
}

SplitMatch match_split(const Path& file, const std::string& split) {
  const std::string wanted = to_lower(split);
  const std::optional<std::string> meaning = usual_split(wanted);
  const std::vector<std::string> names = deciding_names(file);
  for (const std::string& name : names) {
    // The second and third find a name that has a number of its own, such as train_r1.
    const bool is_named = without_numbering(name) == wanted || name.substr(0, name.find('.')) == wanted ||
                          (name.starts_with(wanted + "-") && name.find("-of-") == wanted.size() + 6);
    if (is_named) return SplitMatch::name;
  }
  if (meaning && usual_split(without_numbering(names.back())) == meaning) return SplitMatch::synonym;
  const std::vector<std::string> words = words_in(join(names, "/"));
  const bool has_word = meaning ? last_usual_split(words) == meaning : std::ranges::count(words, wanted) > 0;
  return has_word ? SplitMatch::word : SplitMatch::none;
}

std::optional<std::string> split_named_by(const Path& file) {
  const std::vector<std::string> names = deciding_names(file);
  for (const std::string& name : names) {
    // Such as validation_matched.
    const std::vector<std::string> words = words_in(without_numbering(name));
    if (!words.empty() && usual_split(words[0]) &&
        last_usual_split(words_in(join(names, "/"))) == usual_split(words[0]))
      return without_numbering(name);
  }
  return last_usual_split(words_in(join(names, "/")));
}

}  // namespace bert
