#include "config/config.h"

#include <algorithm>

#include "config/config_file.h"
#include "config/run_folder.h"
#include "core/errors.h"
#include "core/text.h"

namespace bert {
namespace {

constexpr int64_t kMaxBatch = 1 << 22;
constexpr int64_t kMaxSteps = int64_t{1} << 40;
constexpr int64_t kMaxLength = 1 << 20;
constexpr const char* kModelFileKey = "config_file";

const std::vector<std::string> kRunKeys = {"output_dir",
                                           "seed",
                                           "device",
                                           "precision",
                                           "threads",
                                           "attention",
                                           "reproducible",
                                           "gradient_checkpointing",
                                           "timeout_seconds",
                                           "tokenizer",
                                           "init_from",
                                           "model",
                                           "optimizer",
                                           "loss_scale_growth_steps",
                                           "self_check",
                                           "tuning",
                                           "gradient_reduction",
                                           "checkpoint",
                                           "eval"};
const std::vector<std::string> kPhaseKeys = {"train_data",       "eval_data",    "sequence_length", "global_batch_size",
                                             "micro_batch_size", "steps",        "epochs",          "learning_rate",
                                             "warmup_steps",     "warmup_ratio", "schedule",        "reset_optimizer",
                                             "masking",          "sentence_task"};

// Of two keys that exclude each other, whether `second` is the one to use. The command line wins over the file.
bool uses_second(const Section& section, const char* first, const char* second) {
  const Setting* a = section.find(first);
  const Setting* b = section.find(second);
  if (a == nullptr || b == nullptr) return b != nullptr;
  if (a->from_command_line == b->from_command_line) {
    section.refuse(second, fmt::format("is set together with {}. Remove one of them", first));
  }
  return b->from_command_line;
}

Schedule read_schedule(const Section& section) {
  Schedule schedule;
  schedule.peak_rate = *section.number("learning_rate", kNonNegative);
  schedule.decay = section
                       .choice<Decay>("schedule", {{"linear", Decay::linear},
                                                   {"sqrt", Decay::sqrt},
                                                   {"cosine", Decay::cosine},
                                                   {"constant", Decay::constant}})
                       .value_or(schedule.decay);
  if (uses_second(section, "warmup_steps", "warmup_ratio")) {
    schedule.warmup_ratio = section.number("warmup_ratio", {.high = 1});
  } else {
    schedule.warmup_steps = section.integer("warmup_steps", 0, kMaxSteps).value_or(0);
  }
  return schedule;
}

// `number` is 0 for a phase at the top level.
PhaseConfig read_phase(const Section& section, int number, DataNeed data) {
  section.require({"sequence_length", "global_batch_size", "learning_rate"});
  PhaseConfig phase{.number = std::max(number, 1), .key_prefix = number > 0 ? fmt::format("phases.{}.", number) : ""};
  phase.train_data = {section.paths("train_data"), DataSource::Use::training, section.place("train_data")};
  phase.eval_data = {section.paths("eval_data"), DataSource::Use::evaluation, section.place("eval_data")};
  phase.sequence_length = *section.integer("sequence_length", 1, kMaxLength);
  phase.global_batch_size = *section.integer("global_batch_size", 1, kMaxBatch);
  phase.micro_batch_size = section.integer_or_auto("micro_batch_size", 1, kMaxBatch);
  phase.schedule = read_schedule(section);
  if (uses_second(section, "steps", "epochs")) {
    phase.epochs = section.number("epochs", {.high = 1e6, .includes_low = number == 0});
  } else {
    if (section.find("steps") == nullptr) section.refuse("steps", "is missing. Add it, or epochs");
    phase.schedule.steps = *section.integer("steps", 1, kMaxSteps);
  }
  if (!phase.trains()) phase.train_data.paths.clear();
  if (data == DataNeed::required) {
    const char* needed = phase.trains() ? "train_data" : "eval_data";
    section.require({needed});
    if (section.paths(needed).empty()) section.refuse(needed, "is empty. Give a file, folder, glob or list");
  }
  phase.reset_optimizer = section.flag("reset_optimizer").value_or(phase.reset_optimizer);
  phase.masking =
      section
          .choice<Masking>("masking",
                           {{"token", Masking::token}, {"whole_word", Masking::whole_word}, {"ngram", Masking::ngram}})
          .value_or(phase.masking);
  phase.pairing =
      section
          .choice<std::optional<SentenceTask>>(
              "sentence_task",
              {{"auto", {}}, {"nsp", SentenceTask::nsp}, {"sop", SentenceTask::sop}, {"none", SentenceTask::none}})
          .value_or(std::nullopt);
  phase.sentence_task = phase.pairing != SentenceTask::none;
  return phase;
}

std::vector<Section> phase_sections(const Section& top) {
  top.require({"phases"});
  const Setting& list = *top.find("phases");
  if (list.kind != Setting::Kind::list || list.children.empty()) {
    top.refuse("phases", "must be a list. Start each phase with '- '");
  }
  std::vector<Section> sections;
  sections.reserve(list.children.size());
  for (const Setting& item : list.children) sections.emplace_back(item, fmt::format("phases.{}", sections.size() + 1));
  return sections;
}

OptimizerConfig read_optimizer(const Section& section) {
  using Kind = OptimizerConfig::Kind;
  section.allow_only({"name", "beta1", "beta2", "epsilon", "weight_decay", "max_grad_norm", "bias_correction"});
  OptimizerConfig config;
  config.kind = section.choice<Kind>("name", {{"lamb", Kind::lamb}, {"adamw", Kind::adamw}}).value_or(config.kind);
  config.beta1 = section.number("beta1", kBelowOne).value_or(config.beta1);
  config.beta2 = section.number("beta2", kBelowOne).value_or(config.beta2);
  config.epsilon = section.number("epsilon", {.low = 1e-30}).value_or(config.epsilon);
  config.weight_decay = section.number("weight_decay", kNonNegative).value_or(config.weight_decay);
  config.max_grad_norm = section.number("max_grad_norm", kNonNegative).value_or(config.max_grad_norm);
  config.bias_correction = section.flag("bias_correction").value_or(config.bias_correction);
  return config;
}

DeviceRequest read_device(const Section& top, DeviceRequest request) {
  using Kind = DeviceRequest::Kind;
  request.kind = top.choice<std::optional<Kind>>("device", {{"auto", {}}, {"cuda", Kind::cuda}, {"cpu", Kind::cpu}})
                     .value_or(std::nullopt);
  request.precision = top.choice<std::optional<Precision>>("precision", {{"auto", {}},
                                                                         {"fp32", Precision::fp32},
                                                                         {"tf32", Precision::tf32},
                                                                         {"bf16", Precision::bf16},
                                                                         {"fp16", Precision::fp16}})
                          .value_or(std::nullopt);
  request.threads = top.integer_or_auto("threads", 1, 1024);
  request.timeout_seconds = top.number("timeout_seconds", kPositive).value_or(request.timeout_seconds);
  request.reproducible = top.flag("reproducible").value_or(request.reproducible);
  request.cudnn_attention = top.choice_index("attention", {"fused", "cudnn"}) == 1;
  if (request.cudnn_attention && request.reproducible) {
    top.refuse("attention", "is cudnn, which draws its own dropout masks, but reproducible is true. Use fused");
  }
  if (request.cudnn_attention && request.kind == Kind::cpu) {
    top.refuse("attention", "is cudnn, which needs a GPU, but device is cpu. Use fused");
  }
  request.reduction = top.choice<DType>("gradient_reduction", {{"fp32", DType::f32}, {"bf16", DType::bf16}})
                          .value_or(request.reduction);
  if (request.reduction == DType::bf16 && request.reproducible) {
    top.refuse("gradient_reduction",
               "is bf16, whose sums depend on the number of ranks, but reproducible is true. Use fp32");
  }
  return request;
}

TuningRequest read_tuning(const Section& top, const DeviceRequest& device) {
  const std::string word = to_lower(trim(top.text("tuning").value_or("")));
  // A YAML library that reads a config and writes it again turns off into false.
  if (word == "off" || word == "false") return {.is_on = false};
  if (word.empty() || word == "auto") return {.is_on = !device.reproducible};
  const Path file = *top.path("tuning");
  if (!is_file(file)) {
    top.refuse("tuning",
               fmt::format("is '{}', which is not a file. Use auto, off, or the path of a tuning.json", file.string()));
  }
  if (device.reproducible) top.refuse("tuning", "names a file, but reproducible is true, which does not tune. Use off");
  return {.file = file};
}

void read_intervals(const Section& top, Config& config) {
  const Section checkpoint = top.section("checkpoint");
  checkpoint.allow_only({"every_steps", "every_minutes", "keep"});
  CheckpointPolicy& saving = config.checkpoint;
  saving.every_steps = checkpoint.integer("every_steps", 0, kMaxSteps).value_or(saving.every_steps);
  saving.every_minutes = checkpoint.number("every_minutes", kNonNegative).value_or(saving.every_minutes);
  saving.keep = checkpoint.integer("keep", 1, kMaxSteps).value_or(saving.keep);
  const Section eval = top.section("eval");
  eval.allow_only({"every_steps", "max_sequences"});
  config.eval.every_steps = eval.integer("every_steps", 0, kMaxSteps).value_or(config.eval.every_steps);
  config.eval.max_sequences = eval.integer("max_sequences", 1, kMaxBatch).value_or(config.eval.max_sequences);
}

// The folder that describes the starting model. Once a run has checkpoints, it no longer needs init_from to exist.
std::optional<Path> starting_model(const Section& top, const Config& config) {
  if (!config.init_from || is_file(*config.init_from / "config.json")) return config.init_from;
  for (const PhaseConfig& phase : config.phases) {
    const auto saved = list_checkpoints(config.output_dir, phase.number);
    if (!saved.empty()) return saved.back().path;
  }
  top.refuse("init_from",
             fmt::format("is {}, which is not a folder with a config.json. Give a global_step_K checkpoint "
                         "or a downloaded Hugging Face folder",
                         config.init_from->string()));
}

// Later sources win: init_from, the model's config file, the keys written out, the tokenizer.
void read_model(const Section& top, DataNeed data, Config& config) {
  const Section section = top.section("model");
  std::vector<std::string> keys = ModelConfig::keys();
  keys.emplace_back(kModelFileKey);
  section.allow_only(keys);
  std::optional<Path> file = section.path(kModelFileKey);
  if (file && is_folder(*file)) *file /= "config.json";
  const std::optional<Path> start = starting_model(top, config);

  ModelConfig& model = config.model;
  const ModelConfig stored = start ? ModelConfig::from_file(*start / "config.json") : ModelConfig();
  if (start) {
    model = stored;
    if (file) model.read(Section(read_json_settings(*file), ""));
  } else if (file) {
    model = ModelConfig::from_file(*file);
  } else {
    section.require({"hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"});
    model.read(section);  // first, since model_type brings its own defaults
    model.hidden_act = Activation::gelu_tanh;
    for (const PhaseConfig& phase : config.phases) {
      model.max_position_embeddings = std::max(model.max_position_embeddings, phase.sequence_length);
    }
  }
  model.read(section);
  // Other sizes are refused later. These two would fit the weights, and change what they compute.
  const auto warn_if_changed = [&](const char* key, const auto& ours, const auto& theirs) {
    if (!start || ours == theirs) return;
    config.warnings.push_back(fmt::format("{} is {}, but {} was trained with another. To keep that, pass model.{}={}",
                                          section.place(key), ours, start->string(), key, theirs));
  };
  warn_if_changed("hidden_act", model.activation_name(), stored.activation_name());
  warn_if_changed("layer_norm_eps", model.layer_norm_eps, stored.layer_norm_eps);

  std::optional<Path> tokenizer = top.path("tokenizer");
  if (!tokenizer && start && TokenizerFiles::exists_in(*start)) tokenizer = start;
  if (tokenizer && data == DataNeed::optional && !is_file(*tokenizer) && !is_folder(*tokenizer)) {
    config.missing_tokenizer = tokenizer;
    config.warnings.push_back(fmt::format("{}: nothing is at {}, so the vocabulary is taken to have {} tokens",
                                          top.place("tokenizer"), tokenizer->string(), model.vocab_size));
  } else if (tokenizer) {
    config.tokenizer = TokenizerFiles::load(*tokenizer);
    std::ranges::copy(config.tokenizer->warnings, std::back_inserter(config.warnings));
    const int64_t tokens = config.tokenizer->vocab_size;
    // Pretrained tables may have rows to spare, and those stay.
    const int64_t size = start ? std::max(tokens, model.vocab_size) : tokens;
    if (size != model.vocab_size && section.find("vocab_size") != nullptr) {
      config.warnings.push_back(fmt::format("{} is {}, but the tokenizer has {} tokens, and that is used",
                                            section.place("vocab_size"), model.vocab_size, tokens));
    }
    model.vocab_size = size;
    if (!start && section.find("pad_token_id") == nullptr) {
      model.pad_token_id = config.tokenizer->pad_token_id.value_or(-1);
    }
  }
  model.check(section);
}

Config read_config(const Section& top, const std::vector<Section>& sections, std::vector<PhaseConfig> phases,
                   DataNeed data) {
  Config config{.phases = std::move(phases)};
  config.output_dir = top.path("output_dir").value_or(config.output_dir);
  config.seed = top.integer("seed", 0, std::numeric_limits<int64_t>::max()).value_or(config.seed);
  config.device = read_device(top, {});
  config.gradient_checkpointing = top.flag("gradient_checkpointing").value_or(config.gradient_checkpointing);
  config.loss_scale_growth_steps =
      top.integer("loss_scale_growth_steps", 1, kMaxSteps).value_or(config.loss_scale_growth_steps);
  config.self_check = top.flag("self_check").value_or(config.self_check);
  config.tuning = read_tuning(top, config.device);
  config.init_from = top.path("init_from");
  config.optimizer = read_optimizer(top.section("optimizer"));
  read_intervals(top, config);
  read_model(top, data, config);
  for (const PhaseConfig& phase : config.phases) {
    if (phase.sequence_length <= config.model.max_position_embeddings) continue;
    sections[phase.number - 1].refuse(
        "sequence_length",
        fmt::format(
            "is {}, and the model has {} positions. {}", phase.sequence_length, config.model.max_position_embeddings,
            config.init_from ? "Lower it: init_from's weights have no more" : "Raise model.max_position_embeddings"));
  }
  return config;
}

}  // namespace

DeviceRequest device_from_overrides(const std::vector<std::string>& overrides, const DeviceRequest& defaults) {
  const Setting root = settings_of(overrides);
  const Section top(root, "");
  top.allow_only({"device", "precision", "threads", "attention", "timeout_seconds"});
  return read_device(top, defaults);
}

Config Config::load(const Path& path, const std::vector<std::string>& overrides, DataNeed data) {
  const Setting root = read_settings(path, overrides);
  const Section top(root, "");
  if (top.find("task") != nullptr) top.refuse("task", "is a key of fine-tuning. Run this config with bert_finetune");
  std::vector<std::string> keys = kRunKeys;
  keys.emplace_back("phases");
  top.allow_only(keys);
  const std::vector<Section> sections = phase_sections(top);
  std::vector<PhaseConfig> phases;
  for (const Section& section : sections) {
    section.allow_only(kPhaseKeys);
    phases.push_back(read_phase(section, narrow<int>(phases.size() + 1), data));
  }
  return read_config(top, sections, std::move(phases), data);
}

Config Config::with_one_phase(const Setting& root, std::vector<std::string> own_keys) {
  const Section top(root, "");
  for (const auto* keys : {&kRunKeys, &kPhaseKeys}) own_keys.insert(own_keys.end(), keys->begin(), keys->end());
  top.allow_only(own_keys);
  return read_config(top, {top}, {read_phase(top, 0, DataNeed::required)}, DataNeed::required);
}

}  // namespace bert
