#include "corpus/text/data_splits.h"

#include <algorithm>
#include <set>
#include <string>

#include "core/text.h"
#include "io/data_sets/split_names.h"

namespace bert {
namespace {

constexpr const char* kDigits = "0123456789";

// A folder's or file's name that has a split's word.
struct SplitName {
  bool is_held_out = false;
  // Its other words, with a * for that one. Numbers, hashes and extensions are dropped, since twins differ in those.
  std::string pattern;
  size_t depth = 0;
  Path folder;
};

std::optional<SplitName> parse_split_name(const Path& part) {
  const std::string name = to_lower(part.string());
  std::optional<SplitName> split;
  std::string words;
  for (size_t start = 0, end = 0; start < name.size(); start = end + 1) {
    end = std::min(name.find_first_of("-._ ", start), name.size());
    const std::string word = name.substr(start, end - start);
    const std::string letters = word.substr(0, word.find_last_not_of(kDigits) + 1);
    // The last word decides, since a corpus may itself be called test_corpus.
    if (const std::optional<std::string> usual = usual_split(letters)) {
      split = SplitName{usual != kTrainingSplit};
      words += "* ";
    } else if (!word.empty() && word != "of" && word.find_first_of(kDigits) == std::string::npos) {
      words += word + " ";
    }
    if (split && split->pattern.empty() && (end == name.size() || name[end] == '.')) split->pattern = words;
  }
  if (split && split->pattern.empty()) split->pattern = words;
  return split;
}

// The first `skipped` names are shared by all the files, so they set none apart.
std::vector<SplitName> split_names_in(const Path& file, size_t skipped) {
  std::vector<SplitName> names;
  Path folder;
  size_t depth = 0;
  for (const Path& part : file) {
    if (std::optional<SplitName> name = ++depth > skipped ? parse_split_name(part) : std::nullopt) {
      name->depth = depth;
      name->folder = folder;
      names.push_back(*name);
    }
    folder /= part;
  }
  return names;
}

size_t count_shared_names(const std::vector<Path>& files) {
  if (files.empty()) return 0;
  const auto [first, last] = std::ranges::minmax_element(files);
  return std::distance(first->begin(), std::mismatch(first->begin(), first->end(), last->begin(), last->end()).first);
}

}  // namespace

std::vector<std::optional<HeldOutMark>> find_held_out(const std::vector<Path>& files) {
  const size_t shared = count_shared_names(files);
  std::set<std::pair<Path, std::string>> training;
  for (const Path& file : files) {
    for (const SplitName& name : split_names_in(file, shared)) {
      if (!name.is_held_out) training.emplace(name.folder, name.pattern);
    }
  }
  std::vector<std::optional<HeldOutMark>> marks(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    for (const SplitName& name : split_names_in(files[i], shared)) {
      if (!name.is_held_out) continue;
      const bool has_twin = training.contains({name.folder, name.pattern});
      if (has_twin || name.pattern == "* ") marks[i] = {name.depth, has_twin};
      if (has_twin) break;
    }
  }
  // Where all is held out, as in test.txt with valid.txt, the user wants shards to evaluate on.
  if (std::ranges::all_of(marks, [](const auto& mark) { return mark.has_value(); })) marks.assign(files.size(), {});
  return marks;
}

}  // namespace bert
