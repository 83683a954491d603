#include "config/run_tokenizer.h"

#include <algorithm>
#include <ranges>

#include "config/run_folder.h"
#include "core/folders.h"
#include "core/optional_reads.h"
#include "core/text.h"
#include "data/token_shard.h"
#include "io/file_search.h"
#include "tokenizer/tokenizer_settings.h"

namespace bert {
namespace {

// What `read` finds in the newest of the run's checkpoints for which it finds anything.
template <class Read>
std::invoke_result_t<Read, Path> from_own_checkpoint(const Config& config, const Read& read) {
  for (const PhaseConfig& phase : std::views::reverse(config.phases)) {
    const std::vector<CheckpointFolder> saved = list_checkpoints(config.output_dir, phase.number);
    for (const CheckpointFolder& folder : std::views::reverse(saved)) {
      if (auto found = unless_bad_input([&] { return read(folder.path); })) return found;
    }
  }
  return std::nullopt;
}

std::optional<ModelConfig> model_saved_by(const Config& config) {
  return from_own_checkpoint(
      config, [](const Path& folder) { return std::optional(ModelConfig::from_file(folder / "config.json")); });
}

// Where a tokenizer was used before, and how.
struct EarlierUse {
  Path place;
  TokenizerStamp stamp;
};

// Every rank comes here, so it finds one file and does not search for all the shards.
std::optional<Path> first_shard(const DataSource& source) {
  if (source.paths.empty()) return std::nullopt;
  for (Path path : matches_of(source.paths[0], "")) {
    if (is_folder(path)) {
      const std::vector<Path> entries = list_folder(path);
      const auto shard = std::ranges::find(entries, ".hdf5", &Path::extension);
      if (shard != entries.end()) path = *shard;
    }
    if (path.extension() == ".hdf5") return path;
  }
  return std::nullopt;
}

std::optional<EarlierUse> use_in_shards(const DataSource& source) {
  const std::optional<Path> path = first_shard(source);
  if (!path) return std::nullopt;
  const Hdf5File file(*path);
  return is_token_shard(file) ? std::optional(EarlierUse{*path, read_token_header(file).stamp}) : std::nullopt;
}

// Other programs' shards hold whole rows, so no template of ours is used.
bool trains_on_finished_rows(const PhaseConfig& phase) {
  return std::ranges::all_of(phase.train_data.sets(), [](const DataSource& source) {
    return unless_bad_input([&] {
      const std::optional<Path> path = first_shard(source);
      return path && !is_token_shard(Hdf5File(*path));
    });
  });
}

std::optional<EarlierUse> use_in_model(const Path& folder) {
  if (!TokenizerFiles::exists_in(folder)) return std::nullopt;
  return EarlierUse{folder, stamp_of(TokenizerFiles::load(folder))};
}

// The first place that has this vocabulary: the run's shards, its checkpoints or its starting model.
std::optional<EarlierUse> earlier_use(const Config& config, const std::optional<Path>& start,
                                      const std::string& fingerprint) {
  std::vector<std::optional<EarlierUse>> uses;
  for (const PhaseConfig& phase : config.phases) {
    for (const DataSource* data : {&phase.train_data, &phase.eval_data}) {
      for (const DataSource& set : data->sets()) uses.push_back(unless_bad_input([&] { return use_in_shards(set); }));
    }
  }
  uses.push_back(from_own_checkpoint(config, use_in_model));
  if (start) uses.push_back(unless_bad_input([&] { return use_in_model(*start); }));
  for (const std::optional<EarlierUse>& use : uses) {
    if (use && use->stamp.fingerprint == fingerprint) return use;
  }
  return std::nullopt;
}

// A vocabulary with a few capitals is only guessed to be uncased. Shards or weights that were made cased know better.
TokenizerFiles load_as_used_before(const Path& path, const std::optional<Path>& start, const Config& config) {
  TokenizerFiles guessed = TokenizerFiles::load(path);
  if (!guessed.has_stray_capitals) return guessed;
  const std::optional<EarlierUse> use = earlier_use(config, start, guessed.fingerprint);
  if (!use) return guessed;
  TokenizerFiles cased = TokenizerFiles::load(path, {.lower_case = false, .strip_accents = false});
  if (!stamp_of(cased).agrees_with(use->stamp)) return guessed;
  cased.warnings.push_back(
      fmt::format("{} has few capitals, but is taken for cased, since {} was made so. To lower-case the text, set "
                  "tokenizer to a folder that has this file and a tokenizer_config.json with do_lower_case true",
                  path.string(), use->place.string()));
  return cased;
}

// A special token that the files give no id can be used only if the weights have a row for it.
void drop_tokens_without_rows(const std::optional<Path>& start, TokenizerFiles& tokenizer, Config& config) {
  if (tokenizer.unnumbered_count == 0) return;
  const std::optional<ModelConfig> weights = start ? config.model : model_saved_by(config);
  if (!weights || weights->vocab_size >= tokenizer.vocab_size) return;
  config.warnings.push_back(fmt::format(
      "{} names special tokens that the weights have no rows for, so they are split like other text: {}. To use them, "
      "call resize_token_embeddings in transformers and save the model again",
      tokenizer.path.string(), printable(join(tokenizer.drop_unnumbered_tokens(), ", "))));
}

// Shards can be trained on with it, but no tokenizer.json can be written for it.
void warn_of_unconverted_model(const TokenizerFiles& tokenizer, Config& config) {
  const Vocabulary& vocabulary = tokenizer.vocabulary;
  if (vocabulary.obstacle.empty() || vocabulary.rules.kind != TokenizerKind::sentencepiece ||
      tokenizer.contents.contains(tokenizer_file::kJson)) {
    return;
  }
  config.warnings.push_back(
      fmt::format("{} goes into checkpoints without a tokenizer.json, so transformers may not give its ids: {}. If "
                  "bert_data made the shards, set tokenizer to the copy beside them",
                  tokenizer.path.string(), vocabulary.obstacle));
}

void settle_vocab_size(const Section& section, bool has_start, int64_t tokens, Config& config) {
  // Pretrained tables may have rows to spare, and those stay.
  const int64_t size = has_start ? std::max(tokens, config.model.vocab_size) : tokens;
  if (size != config.model.vocab_size && section.find("vocab_size") != nullptr) {
    config.warnings.push_back(fmt::format("{} is {}, but the tokenizer has {} tokens, and that is used",
                                          section.place("vocab_size"), config.model.vocab_size, tokens));
  }
  config.model.vocab_size = size;
}

// The padding token's row gets no gradient from the input, so a wrong id would freeze a real token.
void settle_pad_token(const std::optional<Path>& start, int64_t id, Config& config) {
  const std::string of_tokenizer = id < 0 ? "no padding token" : std::to_string(id);
  if (start && id != config.model.pad_token_id) {
    if (!config.trains()) return;
    if (config.model.spec().embeddings.positions_skip_padding) {
      config.warnings.push_back(
          fmt::format("{} has pad_token_id {}, but the tokenizer has {}. The run keeps the model's, from which its "
                      "positions are counted. Check that this is the model's tokenizer",
                      start->string(), config.model.pad_token_id, of_tokenizer));
      return;
    }
    if (const std::optional<ModelConfig> saved = model_saved_by(config)) {
      id = saved->pad_token_id;  // a run goes on as it began
    } else if (config.model.pad_token_id >= 0) {
      config.warnings.push_back(fmt::format(
          "{} has pad_token_id {}, but the tokenizer has {}, and the run follows the tokenizer. To keep the model's "
          "value, pass model.pad_token_id={}",
          start->string(), config.model.pad_token_id, of_tokenizer, config.model.pad_token_id));
    }
  }
  config.model.pad_token_id = id;
}

}  // namespace

void read_tokenizer(const Section& top, const std::optional<Path>& start, DataNeed data, Config& config) {
  const Section section = top.section("model");
  ModelConfig& model = config.model;
  std::optional<Path> path = config.tokenizer_path;
  if (!path && start && TokenizerFiles::exists_in(*start)) path = start;
  if (!path) return;
  if (data == DataNeed::optional && !is_file(*path) && !is_folder(*path)) {
    config.missing_tokenizer = path;
    config.warnings.push_back(fmt::format("{}: nothing is at {}, so the vocabulary is taken to have {} tokens",
                                          top.place("tokenizer"), path->string(), model.vocab_size));
    return;
  }
  TokenizerFiles& tokenizer = config.tokenizer.emplace(load_as_used_before(*path, start, config));
  std::ranges::copy(tokenizer.warnings, std::back_inserter(config.warnings));
  warn_of_unconverted_model(tokenizer, config);
  if (!tokenizer.json_without_template.empty() && std::ranges::all_of(config.phases, trains_on_finished_rows)) {
    tokenizer.copy_without_template();
  }
  drop_tokens_without_rows(start, tokenizer, config);
  settle_vocab_size(section, start.has_value(), tokenizer.vocab_size, config);
  if (section.find("pad_token_id") == nullptr) settle_pad_token(start, tokenizer.pad_token_id.value_or(-1), config);
  model.bos_token_id = tokenizer.vocabulary.special.cls;
  model.eos_token_id = tokenizer.vocabulary.special.sep;
}

}  // namespace bert
