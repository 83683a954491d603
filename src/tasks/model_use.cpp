#include "tasks/model_use.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "checkpoint/run_record.h"
#include "checkpoint/starting_weights.h"
#include "config/config_file.h"
#include "core/encoding.h"
#include "core/log.h"
#include "core/progress.h"
#include "model/heads/heads.h"
#include "model/pretrained.h"
#include "tasks/evaluation_defaults.h"
#include "tasks/finetuning_task.h"
#include "tasks/shard_sets.h"
#include "train/losses.h"
#include "train/micro_batch_size.h"

namespace bert {
namespace {

constexpr int64_t kSequencesPerExchange = 16384;
constexpr int64_t kTokensPerExchange = 512 * kSequencesPerExchange;

// The weights on this rank's device, and room for one micro-batch.
class LoadedModel {
 public:
  // `limits` has no micro-batch size, and there is room for no more than `sequences`.
  LoadedModel(const World& world, const Config& config, BatchLimits limits, int64_t sequences,
              int64_t max_logit_bytes = kMaxLogitBytes)
      : device_(open_device(world, config.device, config.attention_shape())) {
    Backend& backend = *device_.backend;
    limits = MicroBatchSize::asked_for(config.phases[0], backend.traits(), limits.length)
                 .within_share({sequences}, 1, limits.length)
                 .applied_to(limits);
    // With checkpointing the layers share their buffers.
    options_ = {.limits = limits, .gradient_checkpointing = true, .max_logit_bytes = max_logit_bytes};
    progress::enter("loading the weights");
    const ModelDefinition definition(config.model, pretraining_head());
    world.together([&] {
      parameters_.emplace(backend, definition);
      validate_ops(backend, **parameters_, options_);
      model_.emplace(backend, **parameters_, options_);
    });
    const Parameter& flat = (*parameters_)->flat();
    backend.zero(flat.master);
    world.on_root([&] { load_pretrained(*config.init_from, **parameters_, config.seed); });
    device_.communicator->broadcast(flat.master);
    backend.refresh_weights(flat);
    evaluator_.emplace(world, **parameters_, **model_, limits, [] { return false; });
  }

  Evaluator& evaluator() { return *evaluator_; }
  StepRules step_rules() { return {{options_.limits.largest()}, SequenceCost((*parameters_)->model())}; }

 private:
  Device device_;
  ModelOptions options_;
  std::optional<Planned<ParameterStore>> parameters_;
  std::optional<Planned<Model>> model_;
  std::optional<Evaluator> evaluator_;
};

// Returns whether it has the sentence task's head too.
bool require_token_head(const World& world, const Config& config) {
  std::set<ModelPart> parts;
  world.together([&] {
    StartingWeights::check(*config.init_from, config, /*own_checkpoint=*/false);
    parts = stored_parts(*config.init_from, {config.model, pretraining_head()});
    if (parts.contains(ModelPart::mlm_head)) return;
    reject("{} has no MLM head. Give a pretrained model; bert_finetune with epochs=0 evaluates a fine-tuned one",
           config.init_from->string());
  });
  return parts.contains(ModelPart::pooler) && parts.contains(ModelPart::nsp_head);
}

Samples masked_sample(const Tokenizer& tokenizer, const ModelConfig& model, const std::string& text) {
  if (!is_utf8(text)) reject("the text is not UTF-8. Use a UTF-8 locale");
  const TokenSequence sequence =
      tokenizer.sequence_template().with_type_count(model.type_vocab_size).build(tokenizer.encode(text));
  if (const int64_t most = model.spec().embeddings.max_length(); std::ssize(sequence.tokens) > most) {
    reject("the text has {} tokens, and the model takes {}. Shorten it", sequence.tokens.size(), most);
  }
  std::vector<int32_t> positions;
  for (int32_t position = 0; position < std::ssize(sequence.tokens); ++position) {
    if (sequence.tokens[position] == tokenizer.mask_id()) positions.push_back(position);
  }
  if (positions.empty())
    reject("the text has no {0}. Write one, as in \"Paris is the {0} of France.\"",
           tokenizer.token(tokenizer.mask_id()));
  Samples samples;
  samples.add(sequence.tokens, sequence.types, positions, std::vector<int32_t>(positions.size()), 0);
  return samples;
}

std::vector<Guess> best_guesses(const Tokenizer& tokenizer, std::span<const double> logits, int count) {
  const double top = std::ranges::max(logits);
  const double sum = std::accumulate(logits.begin(), logits.end(), 0.0,
                                     [&](double total, double logit) { return total + std::exp(logit - top); });
  std::vector<int32_t> ids(tokenizer.size());  // a table may have rows to spare
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, std::greater(), [&](int32_t id) { return logits[id]; });
  ids.resize(std::min(count, tokenizer.size()));
  std::vector<Guess> guesses;
  guesses.reserve(ids.size());
  const bool is_byte_level = tokenizer.vocabulary().pipeline.is_byte_level();  // its own spelling cannot be read
  for (const int32_t id : ids) {
    guesses.push_back(
        {id, is_byte_level ? tokenizer.decode({&id, 1}) : tokenizer.token(id), std::exp(logits[id] - top) / sum});
  }
  return guesses;
}

std::vector<std::string> model_setting_keys() {
  return {"device",
          "precision",
          "threads",
          "attention",
          "timeout_seconds",
          "tokenizer",
          "micro_batch_size",
          "micro_batch_tokens",
          "sequence_length",
          "masking",
          "mlm_probability",
          "mask_replace_prob",
          "random_replace_prob",
          "sentence_task",
          "full_sentences",
          "whole_documents",
          "eval"};
}

PooledLosses evaluate_set(const World& world, const Config& config, const Dataset& data, LoadedModel& model) {
  const StepRules rules = model.step_rules();
  const int64_t most = std::min(config.eval.max_sequences, data.rows());
  const int64_t at_once = std::clamp<int64_t>(kTokensPerExchange / data.max_length(), 1, kSequencesPerExchange);
  BatchFeed feed(world, data, evaluation_reading(data, data.rows(), most, at_once));
  PooledLosses pooled;
  while (true) {
    GlobalBatch next = feed.next({std::min(at_once, most - static_cast<int64_t>(pooled.counts.sequences))});
    if (next.size() == 0) return pooled;
    const StepBatch batch(world, std::move(next), rules);
    pooled.add(model.evaluator().evaluate(batch).value(), batch.counts());
  }
}

}  // namespace

bool is_model_setting(const std::string& argument) {
  const std::vector<std::string> keys = model_setting_keys();
  return argument.find('=') != std::string::npos &&
         std::ranges::count(keys, argument.substr(0, argument.find_first_of(".="))) > 0;
}

Config config_for_model(const Path& model, const std::string& data, const std::vector<std::string>& overrides,
                        const std::string& defaults) {
  Setting root = settings_of(overrides);
  Section(root, "").allow_only(model_setting_keys());
  // A key that is typed as null stays so, and gets the usual default in place of the run's.
  const Setting of_run = settings_from_json(defaults, model / RunRecord::kFileName);
  for (const Setting& setting : of_run.children) {
    if (root.find(setting.key) == nullptr) root.put(setting);
  }
  root.put_default("init_from", model.string());
  root.put_default("eval_data", data);
  root.put_default("sequence_length",
                   std::to_string(ModelConfig::from_file(model / "config.json").spec().embeddings.max_length()));
  root.put_default("epochs", "0");
  root.put_default("global_batch_size", "1");
  root.put_default("learning_rate", "0");
  return Config::with_one_phase(root, {}, {.eval = {.max_sequences = std::numeric_limits<int64_t>::max()}});
}

NamedValues evaluate_model(const World& world, const Path& folder, const std::optional<std::string>& shards,
                           const std::vector<std::string>& overrides) {
  const std::string defaults = world.from_root([&] { return json_line(evaluation_defaults(folder, shards)); });
  Config config;
  world.together([&] { config = config_for_model(folder, shards.value_or(""), overrides, defaults); });
  const Setting typed = settings_of(overrides);
  const auto is_typed = [&](const char* key) { return typed.find(key) != nullptr; };
  const bool has_typed_shares =
      is_typed("mlm_probability") || is_typed("mask_replace_prob") || is_typed("random_replace_prob");
  const PhaseConfig& phase = config.phases[0];
  const bool has_sentence_head = require_token_head(world, config);
  const std::vector<Dataset> sets =
      open_shards(world, config, phase, phase.eval_data, has_sentence_head ? phase.sentence_task : SentenceTask::none);
  BatchLimits limits{.sentence_task = sets.front().sentence_task() != SentenceTask::none};
  int64_t most = 0;
  for (const Dataset& data : sets) {
    world.together([&] {
      const Shard* premasked = data.find_shard(is_premasked);
      // A run's own shares leave its pre-masked shards as they are.
      if (phase.mask_shares.are_usual() || premasked == nullptr || !has_typed_shares) return;
      reject(
          "{} is pre-masked, so mlm_probability, mask_replace_prob and random_replace_prob cannot hold for it. Leave "
          "them out, or use shards from bert_data encode",
          premasked->path.string());
    });
    limits.length = std::max(limits.length, data.max_length());
    limits.predictions = std::max(limits.predictions, data.max_predictions());
    most = std::max(most, std::min(config.eval.max_sequences, data.rows()));
  }
  LoadedModel model(world, config, limits, most);
  PooledLosses pooled;
  NamedValues of_sets;
  for (size_t i = 0; i < sets.size(); ++i) {
    const auto [sums, counts] = evaluate_set(world, config, sets[i], model);
    pooled.add(sums, counts);
    if (shards && !is_typed("eval") && std::llround(counts.sequences) == config.eval.max_sequences &&
        sets[i].rows() > config.eval.max_sequences) {
      log::warn("only {} sequences were scored, as in the checkpoint's own run. For all, pass eval.max_sequences=null",
                config.eval.max_sequences);
    }
    if (phase.eval_data.parts.empty()) continue;
    for (const auto& [name, value] : model.evaluator().mean_of(sums, counts).named()) {
      of_sets.emplace_back(fmt::format("{}_{}", phase.eval_data.parts[i].name, name), value);
    }
  }
  NamedValues scores = model.evaluator().mean_of(pooled.sums, pooled.counts).named();
  scores.insert(scores.end(), {{"sequences", pooled.counts.sequences}, {"masked_tokens", pooled.counts.masked_tokens}});
  scores.insert(scores.end(), of_sets.begin(), of_sets.end());
  if (std::isfinite(scores[0].second)) return scores;
  throw SharedError(ExitStatus::diverged, "the loss is not finite. Try precision=bf16 or precision=fp32");
}

std::vector<std::vector<Guess>> fill_masks(const World& world, const Config& config, const std::string& text,
                                           int count) {
  require_token_head(world, config);
  std::optional<Tokenizer> tokenizer;
  Samples samples;
  world.together([&] {
    if (!config.tokenizer)
      reject("{} has no tokenizer. Pass tokenizer=PATH with the one it was trained with", config.init_from->string());
    samples = masked_sample(tokenizer.emplace(*config.tokenizer), config.model, text);
  });
  LoadedModel model(world, config,
                    {.length = samples[0].length(), .predictions = samples[0].masked_count(), .sentence_task = false},
                    1,
                    /*max_logit_bytes=*/std::numeric_limits<int64_t>::max());
  const Values logits = model.evaluator().predict(samples).value()[0];
  std::vector<std::vector<Guess>> guesses;
  for (int64_t first = 0; first < std::ssize(logits); first += config.model.vocab_size) {
    guesses.push_back(best_guesses(*tokenizer, std::span(logits).subspan(first, config.model.vocab_size), count));
  }
  return guesses;
}

}  // namespace bert
