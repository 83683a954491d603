#include "tasks/evaluation_defaults.h"

#include <algorithm>
#include <limits>

#include "checkpoint/run_record.h"
#include "config/resolved_config.h"
#include "core/optional_reads.h"
#include "data/shard.h"

namespace bert {
namespace {

Json defaults_of_run(const Path& checkpoint, const TrainerState& state) {
  const Json config =
      RunRecord::read_or_warn(checkpoint, "the run's masking and eval_data are not known").last_config();
  const Json phase = phase_in(config, state.phase);
  Json defaults = Json::object();
  for (const std::string key : {"eval_data", "sequence_length", "masking", "sentence_task", "mlm_probability",
                                "mask_replace_prob", "random_replace_prob", "full_sentences", "whole_documents"}) {
    if (phase.contains(key)) {
      defaults[key] = phase[key];
    } else if (const auto entry = state.recipe.find("phase." + key); entry != state.recipe.end()) {
      defaults[key] = try_parse_json(entry->second);  // an early checkpoint knows only some of them
    }
  }
  // The recipe says whether there was a sentence task, which `auto` leaves to the training data.
  const auto task = state.recipe.find("phase.sentence_task");
  if (task != state.recipe.end() && task->second == "false") defaults["sentence_task"] = "none";
  if (defaults.value("sentence_task", Json()).is_boolean()) defaults.erase("sentence_task");
  if (phase.contains("eval_data") && config.contains("eval")) {
    defaults["eval"]["max_sequences"] = config["eval"].value("max_sequences", Json());
  }
  return defaults;
}

// Finished rows have their own length and segments, and pre-masked ones their own masks.
void fit_defaults_to(const std::string& data, int64_t longest, Json& defaults) {
  const DataSource source{.paths = {data}, .use = DataSource::Use::evaluation, .place = "DATA"};
  const RowLimits limits{.vocab_size = std::numeric_limits<int32_t>::max(),
                         .type_vocab_size = 256,
                         .length = longest,
                         .sentence_task = false};
  const ShardHeader header = read_shard_header(find_shards(source).front(), limits);
  if (header.layout == ShardLayout::tokens) return;
  if (header.width == 0 || header.width > defaults.value("sequence_length", longest)) defaults.erase("sequence_length");
  for (const char* key : {"full_sentences", "whole_documents"}) defaults.erase(key);
  if (defaults.value("sentence_task", "") != "none") defaults.erase("sentence_task");
  if (!is_premasked(header.layout)) return;
  for (const char* key : {"masking", "mlm_probability", "mask_replace_prob", "random_replace_prob"})
    defaults.erase(key);
}

}  // namespace

Json evaluation_defaults(const Path& model, const std::optional<std::string>& data) {
  const auto state = unless_bad_input([&] { return std::optional(TrainerState::read(model)); });
  Json defaults = state ? defaults_of_run(model, *state) : Json::object();
  if (!data) {
    if (defaults.contains("eval_data")) return defaults;
    reject("{} does not record any data that its run was evaluated on. Give DATA: a shard, a folder or a glob",
           model.string());
  }
  defaults.erase("eval_data");
  if (!defaults.empty()) {
    fit_defaults_to(*data, ModelConfig::from_file(model / "config.json").spec().embeddings.max_length(), defaults);
  }
  return defaults;
}

}  // namespace bert
