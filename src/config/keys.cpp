#include "config/keys.h"

#include <limits>

#include "config/named_data.h"

namespace bert {
namespace {

constexpr int64_t kMaxBatch = 1 << 22;
constexpr int64_t kMaxSteps = int64_t{1} << 40;
constexpr int64_t kMaxLength = 1 << 20;
constexpr int64_t kMaxBatchTokens = 1 << 30;
constexpr int64_t kMaxTokens = 1'000'000'000'000'000;

KeyType<TuningRequest> tuning_type() {
  const auto read = [](const Section& section, std::string_view key) -> TuningRequest {
    const std::string word = to_lower(trim(section.text(key).value_or("")));
    // A YAML library that reads a config and writes it again turns off into false.
    if (word == "off" || word == "false") return {.is_on = false};
    if (word.empty() || word == "auto") return {};
    const Path file = *section.path(key);
    if (is_file(file)) return {.file = file};
    section.refuse(
        key, fmt::format("is '{}', which is not a file. Use auto, off, or the path of a tuning.json", file.string()));
  };
  const auto write = [](const TuningRequest& tuning) -> Json {
    if (tuning.file) return tuning.file->string();
    return tuning.is_on ? "auto" : "off";
  };
  return {"auto, off, or the path of a tuning.json", read, write};
}

KeyTable<OptimizerConfig> optimizer_keys() {
  using namespace key_type;
  using enum KeyRole;
  using Kind = OptimizerConfig::Kind;
  return {
      {"name", &OptimizerConfig::kind,
       choice<Kind>({{"lamb", Kind::lamb}, {"adamw", Kind::adamw}, {"stable_adamw", Kind::stable_adamw}}), recipe,
       "The optimizer."},
      {"beta1", &OptimizerConfig::beta1, number(kBelowOne), recipe, "The decay of the first moment."},
      {"beta2", &OptimizerConfig::beta2, number(kBelowOne), recipe, "The decay of the second moment."},
      {"epsilon", &OptimizerConfig::epsilon, number({.low = 1e-30}), recipe,
       "What is added to the second moment's root."},
      {"weight_decay", &OptimizerConfig::weight_decay, number(kNonNegative), recipe, "The decay of the matrices."},
      {"max_grad_norm", &OptimizerConfig::max_grad_norm, number(kNonNegative), recipe,
       "The gradient is clipped to this norm, unless it is 0."},
      {"bias_correction", &OptimizerConfig::bias_correction, flag(), recipe,
       "Whether the moments are corrected for their start at 0."},
  };
}

KeyTable<CheckpointPolicy> checkpoint_keys() {
  using namespace key_type;
  using enum KeyRole;
  return {
      {"every_steps", &CheckpointPolicy::every_steps, integer(0, kMaxSteps), shared,
       "Steps between checkpoints; 0 is never."},
      {"every_minutes", &CheckpointPolicy::every_minutes, number(kNonNegative), shared,
       "Minutes between checkpoints; 0 is never."},
      {"keep", &CheckpointPolicy::keep, integer(1, kMaxSteps), local,
       "How many are kept in each phase, besides the best."},
      {"keep_every_steps", &CheckpointPolicy::keep_every_steps, integer(0, kMaxSteps), shared,
       "Multiples of this step are saved and never pruned; 0 is none."},
  };
}

KeyTable<EvalPolicy> eval_keys() {
  using namespace key_type;
  using enum KeyRole;
  return {
      {"every_steps", &EvalPolicy::every_steps, integer(0, kMaxSteps), shared,
       "Steps between evaluations; 0 is only at a phase's end."},
      {"max_sequences", &EvalPolicy::max_sequences, integer(1, kMaxBatch), shared,
       "The most sequences that pretraining evaluates on."},
      {"at_start", &EvalPolicy::at_start, flag(), shared, "Whether each phase is evaluated before its first step."},
  };
}

KeyTable<LogPolicy> log_keys() {
  return {{"every_seconds", &LogPolicy::every_seconds, key_type::number(kNonNegative), KeyRole::local,
           "Seconds between the console's lines for steps; 0 is every step."}};
}

KeyTable<Schedule> schedule_keys() {
  using namespace key_type;
  using enum KeyRole;
  using Row = Key<Schedule>;
  const auto decay = choice<Decay>({{"linear", Decay::linear},
                                    {"sqrt", Decay::sqrt},
                                    {"cosine", Decay::cosine},
                                    {"constant", Decay::constant},
                                    {"wsd", Decay::wsd}});
  const auto decay_shape = choice<DecayShape>(
      {{"1-sqrt", DecayShape::one_minus_sqrt}, {"linear", DecayShape::linear}, {"cosine", DecayShape::cosine}});
  return {
      Row("learning_rate", &Schedule::peak_rate, number(kNonNegative), recipe, "The peak rate.").required(),
      {"schedule", &Schedule::decay, decay, recipe, "How the rate falls after the warm-up."},
      Row("warmup_steps", &Schedule::warmup_steps, integer(0, kMaxSteps), recipe, "The warm-up's length.")
          .instead_of("warmup_ratio")
          .instead_of("warmup_tokens"),
      Row("warmup_ratio", &Schedule::warmup_ratio, number({.high = 1}), recipe, "The warm-up's share of the steps.")
          .instead_of("warmup_steps")
          .instead_of("warmup_tokens"),
      Row("decay_steps", &Schedule::decay_steps, integer(0, kMaxSteps), recipe, "With wsd, the decay's length.")
          .instead_of("decay_ratio"),
      Row("decay_ratio", &Schedule::decay_ratio, number({.high = 1}), recipe,
          "With wsd, the decay's share of the steps.")
          .instead_of("decay_steps"),
      {"decay_shape", &Schedule::decay_shape, decay_shape, recipe, "With wsd, how the rate falls."},
      {"final_learning_rate", &Schedule::final_rate, number(kNonNegative), recipe,
       "With wsd, the rate that it falls to."},
      Row("steps", &Schedule::steps, integer(1, kMaxSteps), recipe,
          "The phase's length, unless epochs or tokens gives it.")
          .instead_of("epochs")
          .instead_of("tokens")
          .required(),
  };
}

KeyTable<BatchWarmup> batch_warmup_keys() {
  using namespace key_type;
  using enum KeyRole;
  using Row = Key<BatchWarmup>;
  return {
      {"from", &BatchWarmup::from, count(1, kMaxBatchTokens), recipe,
       "The first step's global batch, in the same unit."},
      Row("steps", &BatchWarmup::steps, integer(1, BatchSchedule::kMostWarmupSteps), recipe,
          "The steps over which the batch grows.")
          .instead_of("tokens"),
      Row("tokens", &BatchWarmup::tokens, count(1, kMaxTokens), recipe, "The real tokens over which the batch grows.")
          .instead_of("steps"),
  };
}

KeyTable<MaskShares> mask_keys() {
  using namespace key_type;
  using enum KeyRole;
  return {
      {"mlm_probability", &MaskShares::predicted, number({.high = 1, .includes_low = false}), recipe,
       "The share of the tokens that are predicted."},
      {"mask_replace_prob", &MaskShares::masked, number({.high = 1}), recipe,
       "The share of the predicted tokens that become the mask token."},
      {"random_replace_prob", &MaskShares::random, number({.high = 1}), recipe,
       "The share of the predicted tokens that become any token."},
  };
}

KeyTable<DeviceRequest> make_device_keys() {
  using namespace key_type;
  using enum KeyRole;
  using Kind = DeviceRequest::Kind;
  const auto kind = choice<std::optional<Kind>>({{"auto", {}}, {"cuda", Kind::cuda}, {"cpu", Kind::cpu}});
  const auto precision = choice<std::optional<Precision>>({{"auto", {}},
                                                           {"fp32", Precision::fp32},
                                                           {"tf32", Precision::tf32},
                                                           {"bf16", Precision::bf16},
                                                           {"fp16", Precision::fp16}});
  return {
      {"device", &DeviceRequest::kind, kind, shared, "What to train on."},
      {"precision", &DeviceRequest::precision, precision, shared, "The number format of the activations."},
      {"threads", &DeviceRequest::threads, or_auto(integer<int>(1, 1024)), local, "CPU threads for each rank."},
      {"timeout_seconds", &DeviceRequest::timeout_seconds, number(kPositive), local,
       "The longest that a rank may go without progress."},
      {"reproducible", &DeviceRequest::reproducible, flag(), shared,
       "Whether any number of ranks must give the same bits."},
      {"attention", &DeviceRequest::cudnn_attention, choice<bool>({{"fused", false}, {"cudnn", true}}), shared,
       "Whose attention kernels a GPU runs."},
      {"gradient_reduction", &DeviceRequest::reduction, choice<DType>({{"fp32", DType::f32}, {"bf16", DType::bf16}}),
       shared, "What gradients cross the network as."},
  };
}

KeyTable<Config> make_run_keys() {
  using namespace key_type;
  using enum KeyRole;
  KeyTable<Config> keys = {
      {"output_dir", &Config::output_dir, path(), local, "The run's folder."},
      {"seed", &Config::seed, integer<uint64_t>(0, std::numeric_limits<int64_t>::max()), recipe,
       "It decides the first weights, the order of the samples, and dropout."},
      // The recipe has the tokenizer's fingerprint, so that its files may move.
      {"tokenizer", &Config::tokenizer_path, path(), local, "A tokenizer's file or folder."},
      {"init_from", &Config::init_from, path(), local, "A checkpoint or a Hugging Face folder to start from."},
      {"freeze", &Config::freeze, texts(), recipe,
       "Patterns of the names of tensors that training leaves as they are."},
      {"gradient_checkpointing", &Config::gradient_checkpointing, flag(), shared,
       "Whether backward computes the activations again, to save memory."},
      {"loss_scale_growth_steps", &Config::loss_scale_growth_steps, integer(1, kMaxSteps), shared,
       "In fp16, the steps without an overflow after which the loss scale doubles."},
      {"self_check", &Config::self_check, flag(), shared, "Whether each GPU is first compared with the CPU."},
      {"tuning", &Config::tuning, tuning_type(), shared, "Whether a GPU's fast paths are measured."},
  };
  add_keys(keys, "", &Config::device, device_keys());
  add_keys(keys, "optimizer.", &Config::optimizer, optimizer_keys());
  add_keys(keys, "checkpoint.", &Config::checkpoint, checkpoint_keys());
  add_keys(keys, "eval.", &Config::eval, eval_keys());
  add_keys(keys, "log.", &Config::log, log_keys());
  return keys;
}

KeyTable<PhaseConfig> make_phase_keys() {
  using namespace key_type;
  using enum KeyRole;
  using Row = Key<PhaseConfig>;
  const auto masking =
      choice<Masking>({{"token", Masking::token}, {"whole_word", Masking::whole_word}, {"ngram", Masking::ngram}});
  const auto sentence_task = choice<std::optional<SentenceTask>>(
      {{"auto", {}}, {"nsp", SentenceTask::nsp}, {"sop", SentenceTask::sop}, {"none", SentenceTask::none}});
  KeyTable<PhaseConfig> keys = {
      // The recipe has the data's fingerprint, so that its files may move. That also covers masking, sentence_task and
      // whole_documents, for the shards on which they have an effect. A mixture's shares have entries of their own.
      {"train_data", &PhaseConfig::train_data, training_data_type(), local,
       "What the phase trains on. Only a dry run or a benchmark can do without."},
      {"eval_data", &PhaseConfig::eval_data, evaluation_data_type(), local, "What the phase is evaluated on."},
      {"masking", &PhaseConfig::masking, masking, shared, "What is masked together."},
      {"sentence_task", &PhaseConfig::sentence_task, sentence_task, shared, "What is predicted of a pair of texts."},
      {"full_sentences", &PhaseConfig::full_sentences, flag(), recipe,
       "Whether rows are filled with whole sentences across documents."},
      {"whole_documents", &PhaseConfig::whole_documents, or_auto(flag()), shared,
       "Whether each document is a row, and is cut only if it is too long."},
      Row("sequence_length", &PhaseConfig::sequence_length, integer(1, kMaxLength), recipe,
          "The most tokens in a sequence.")
          .required(),
      Row("global_batch_size", &PhaseConfig::global_batch_size, integer(1, kMaxBatch), recipe,
          "The sequences in a step, over all ranks.")
          .instead_of("global_batch_tokens")
          .required(),
      Row("global_batch_tokens", &PhaseConfig::global_batch_tokens, count(1, kMaxBatchTokens), recipe,
          "The most real tokens in a step, over all ranks.")
          .instead_of("global_batch_size"),
      {"micro_batch_size", &PhaseConfig::micro_batch_size, or_auto(integer(1, kMaxBatch)), shared,
       "The most sequences that a rank computes at once."},
      {"micro_batch_tokens", &PhaseConfig::micro_batch_tokens, or_auto(count(1, kMaxBatchTokens)), shared,
       "The most real tokens that a rank computes at once."},
      // The recipe has it among the model's values.
      {"global_rope_theta", &PhaseConfig::global_rope_theta, number({.low = 1, .high = 1e30}), shared,
       "The base of the global layers' rotary positions, from this phase on."},
      {"reset_optimizer", &PhaseConfig::reset_optimizer, flag(), shared, "Whether the phase starts with moments of 0."},
  };
  add_keys(keys, "", &PhaseConfig::schedule, schedule_keys());
  keys.push_back(
      Row("epochs", &PhaseConfig::epochs, number({.high = 1e6}), recipe, "The phase's length, in passes over its data.")
          .instead_of("steps")
          .instead_of("tokens"));
  keys.push_back(
      Row("tokens", &PhaseConfig::tokens, count(1, kMaxTokens), recipe, "The phase's length, in real tokens.")
          .instead_of("steps")
          .instead_of("epochs"));
  keys.push_back(Row("warmup_tokens", &PhaseConfig::warmup_tokens, count(0, kMaxTokens), recipe,
                     "The warm-up's length, in real tokens.")
                     .instead_of("warmup_steps")
                     .instead_of("warmup_ratio"));
  add_keys(keys, "batch_warmup.", &PhaseConfig::batch_warmup, batch_warmup_keys());
  add_keys(keys, "", &PhaseConfig::mask_shares, mask_keys());
  return keys;
}

}  // namespace

const KeyTable<Config>& run_keys() {
  static const KeyTable<Config> keys = make_run_keys();
  return keys;
}

const KeyTable<DeviceRequest>& device_keys() {
  static const KeyTable<DeviceRequest> keys = make_device_keys();
  return keys;
}

const KeyTable<PhaseConfig>& phase_keys() {
  static const KeyTable<PhaseConfig> keys = make_phase_keys();
  return keys;
}

}  // namespace bert
