#include "corpus/earlier_output.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "core/errors.h"
#include "core/folders.h"
#include "core/json.h"
#include "corpus/output_folder.h"
#include "data/pair_shard.h"
#include "data/token_shard.h"
#include "tokenizer/tokenizer_settings.h"

namespace bert {
namespace {

constexpr const char* kKeptTokenizerNote = ".tokenizer-is-no-copy";
constexpr const char* kSignatureKey = "bert_data_vocab_checksum";

// Gives nothing where the files that `read` reads are not what it expects.
template <class Read>
auto unless_rejected(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const AccessDenied&) {
    throw;
  } catch (const Error& error) {
    if (error.status() != ExitStatus::bad_input) throw;
    return std::nullopt;
  }
}

template <class Wanted>
std::vector<Path> entries_named(const Path& folder, const Wanted& is_wanted) {
  std::vector<Path> entries = list_folder(folder);
  std::erase_if(entries, [&](const Path& entry) { return !is_wanted(entry.filename().string()); });
  return entries;
}

[[noreturn]] void refuse_foreign(const Path& path, const char* what) {
  reject("{} is in the way, and is not {}, so even --overwrite leaves it. Move it, or give --output another folder",
         path.string(), what);
}

// We write no links, and no folders under a file's name.
bool is_plain_file(const Path& path) { return is_file(path) && !is_link(path); }

bool is_empty_file(const Path& path) { return InputFile(path).size() == 0; }

// An interrupted run leaves any part of its files, and an empty file holds nothing to lose.
bool is_debris(const Path& folder, const std::vector<Path>& files) {
  return OutputFolder::is_unfinished(folder) || std::ranges::all_of(files, is_empty_file);
}

std::optional<TokenizerStamp> stamp_of_shard(const Path& path) {
  if (!is_plain_file(path)) return std::nullopt;
  return unless_rejected([&] {
    const Hdf5File file(path);
    if (!is_token_shard(file) && !is_pair_shard(file)) reject("it has another layout");
    return stamp_of(file);
  });
}

std::optional<TokenizerStamp> stamp_of_folder(const Path& folder) {
  return unless_rejected([&] { return stamp_of(TokenizerFiles::load(folder)); });
}

// A damaged copy cannot be compared with the shards, but is of no use either.
bool has_copy_for_shards(const Path& folder) {
  const std::vector<Path> shards = entries_named(folder, is_shard_name);
  if (shards.empty()) return false;
  const std::optional<TokenizerStamp> copy = stamp_of_folder(folder / kTokenizerFolder);
  if (!copy) return true;
  const std::optional<TokenizerStamp> recorded = stamp_of_shard(shards.front());
  return recorded && recorded->agrees_with(*copy);
}

// Where vocab has not signed its settings, they have a class and a case. transformers and the Hub's models also give a
// length.
bool is_result_of_vocab(const Path& folder) {
  using namespace tokenizer_file;
  const auto settings = unless_rejected([&] { return read_json_object(folder / kConfig); });
  if (!settings || is_present(folder / "config.json") || is_present(folder / kAdded)) return false;
  if (is_present(folder / kPlain) && is_present(folder / kJson)) return false;
  if (settings->contains(kSignatureKey)) {
    return is_file(folder / kJson) && settings->at(kSignatureKey) == checksum_of(read_file(folder / kJson, kMaxBytes));
  }
  return !is_present(folder / kNames) && settings->contains("tokenizer_class") && settings->contains("do_lower_case") &&
         !settings->contains("model_max_length");
}

}  // namespace

std::string shard_name(bool is_held_out, int64_t number) {
  return fmt::format("corpus_{}_{:04}.hdf5", is_held_out ? "test" : "training", number);
}

bool is_shard_name(const std::string& name) {
  return (name.starts_with("corpus_training_") || name.starts_with("corpus_test_")) && name.ends_with(".hdf5");
}

std::vector<Path> earlier_vocabulary(const Path& folder) {
  constexpr const char* kWhat = "part of a vocabulary as bert_data vocab writes one";
  std::vector<Path> files = entries_named(folder, TokenizerFiles::is_file_name);
  for (const Path& file : files) {
    if (!is_plain_file(file)) refuse_foreign(file, kWhat);
  }
  if (!is_debris(folder, files) && !is_result_of_vocab(folder)) refuse_foreign(files.back(), kWhat);
  return files;
}

std::vector<Path> earlier_shards(const Path& folder) {
  std::vector<Path> files = entries_named(folder, is_shard_name);
  for (const Path& file : files) {
    const std::string stem = file.stem().string();
    const int64_t number = std::atoll(stem.substr(stem.rfind('_') + 1).c_str());
    const bool has_our_name = file.filename() == shard_name(stem.starts_with("corpus_test_"), number);
    const bool is_ours = has_our_name && is_plain_file(file) && (is_empty_file(file) || stamp_of_shard(file));
    if (!is_ours) refuse_foreign(file, "a shard as bert_data encode writes and names one");
  }
  return files;
}

std::vector<Path> earlier_tokenizer_copy(const Path& folder) {
  constexpr const char* kWhat = "the tokenizer's copy of an earlier bert_data encode";
  const Path copy = folder / kTokenizerFolder;
  if (!is_present(copy)) return {};
  if (!is_folder(copy) || is_link(copy)) refuse_foreign(copy, kWhat);
  std::vector<Path> files = entries_named(copy, [](const std::string& name) { return !name.starts_with('.'); });
  for (const Path& file : files) {
    if (TokenizerFiles::is_file_name(file.filename().string()) && is_plain_file(file)) continue;
    reject("{} is where the tokenizer's copy would go, but it holds {}. Give --output another folder", copy.string(),
           file.filename().string());
  }
  if (files.empty()) return files;
  if (is_present(folder / kKeptTokenizerNote) || !(is_debris(folder, files) || has_copy_for_shards(folder))) {
    refuse_foreign(copy, kWhat);
  }
  return files;
}

void sign_vocabulary(std::map<std::string, std::string>& contents) {
  std::string& text = contents.at(tokenizer_file::kConfig);
  nlohmann::json settings = parse_json_object(text, tokenizer_file::kConfig);
  settings[kSignatureKey] = checksum_of(contents.at(tokenizer_file::kJson));
  text = settings.dump(2) + "\n";
}

bool holds_tokenizer(const Path& folder, const TokenizerFiles& tokenizer) {
  const Path copy = folder / kTokenizerFolder;
  return is_folder(copy) && stamp_of_folder(copy) == stamp_of(tokenizer);
}

void note_tokenizers_owner(const Path& folder, bool is_kept) {
  if (!is_kept) {
    std::filesystem::remove(folder / kKeptTokenizerNote);
  } else if (!has_copy_for_shards(folder)) {
    replace_file(folder / kKeptTokenizerNote, "bert_data encode found tokenizer/ here, and will never replace it.\n");
  }
}

}  // namespace bert
