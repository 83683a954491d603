// A run's settings, as read from its config file and command line. Nothing changes them afterwards: what depends on the
// data or the device is in a PhasePlan. config/keys.cpp has a row for each key, and a field's initial value here is
// that key's default.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/module_files.h"
#include "data/batch_schedule.h"
#include "data/sampling.h"
#include "data/shard_paths.h"
#include "device/device.h"
#include "model/model_config.h"
#include "optim/optimizer.h"
#include "optim/schedule.h"
#include "tokenizer/tokenizer_files.h"

namespace bert {

// It has `from` and one of the other two, or none of them.
struct BatchWarmup {
  std::optional<int64_t> from;  // in the global batch's unit
  std::optional<int64_t> steps;
  std::optional<int64_t> tokens;
};

struct PhaseConfig {
  bool trains() const { return epochs != 0; }
  BatchSize global_batch() const {
    return global_batch_tokens ? BatchSize{*global_batch_tokens, BatchUnit::tokens} : BatchSize{global_batch_size};
  }

  int number = 1;
  std::string key_prefix;  // for messages: "phases.1.", or nothing where the phase's keys stand at the top
  DataSource train_data;
  DataSource eval_data;  // may have no paths
  int64_t sequence_length = 0;
  int64_t global_batch_size = 0;
  std::optional<int64_t> global_batch_tokens;  // in place of that
  BatchWarmup batch_warmup;
  std::optional<int64_t> micro_batch_size;    // absent: auto
  std::optional<int64_t> micro_batch_tokens;  // likewise
  std::optional<double> epochs;               // in place of schedule.steps
  std::optional<int64_t> tokens;              // likewise
  std::optional<int64_t> warmup_tokens;       // in place of schedule.warmup_steps
  Schedule schedule;
  bool reset_optimizer = true;
  std::optional<SentenceTask> sentence_task;  // absent: auto
  Masking masking = Masking::token;           // for shards that are not pre-masked
  MaskShares mask_shares;                     // likewise
  bool full_sentences = false;
  std::optional<bool> whole_documents;      // absent: auto
  std::optional<double> global_rope_theta;  // absent: that of the phase before
};

// An interval of 0 means never.
inline bool is_multiple(int64_t step, int64_t interval) { return interval > 0 && step % interval == 0; }

struct CheckpointPolicy {
  bool keeps_for_good(int64_t step) const { return is_multiple(step, keep_every_steps); }

  int64_t every_steps = 500;
  double every_minutes = 30;
  int64_t keep = 3;
  bool keep_is_override = false;  // it was given on the command line
  int64_t keep_every_steps = 0;
};

struct EvalPolicy {
  int64_t every_steps = 500;
  int64_t max_sequences = 10000;
  bool at_start = false;
};

struct LogPolicy {
  double every_seconds = 0;  // 0: every step
};

struct TuningRequest {
  bool is_on = true;
  std::optional<Path> file;  // a tuning.json whose choices are to be used
};

// With `optional`, a phase may have no train_data, and a tokenizer that does not exist gets only a warning.
enum class DataNeed { required, optional };

struct Config {
  static Config load(const Path& path, const std::vector<std::string>& overrides, DataNeed data = DataNeed::required);
  // For a program whose one phase has its keys at the top level, beside `own_keys`. There, epochs may be 0.
  static Config with_one_phase(const Setting& root, std::vector<std::string> own_keys, Config defaults);

  bool trains() const;
  AttentionShape attention_shape() const;
  // As the phase with this number computes it, and as its checkpoints describe it.
  ModelConfig model_in(int phase) const;

  Path output_dir = "runs/bert-large-pretraining";
  uint64_t seed = 42;
  DeviceRequest device;
  bool gradient_checkpointing = false;
  bool self_check = true;
  TuningRequest tuning;
  int64_t loss_scale_growth_steps = 500;
  std::optional<Path> tokenizer_path;       // as given
  std::optional<TokenizerFiles> tokenizer;  // from there, or else init_from's
  std::optional<Path> missing_tokenizer;    // only with DataNeed::optional
  std::optional<Path> init_from;
  std::vector<std::string> freeze;  // patterns of tensor names
  ModuleFiles module_files;         // init_from's, if it is a sentence-transformers folder
  ModelConfig model;
  OptimizerConfig optimizer;
  CheckpointPolicy checkpoint;
  EvalPolicy eval;
  LogPolicy log;
  std::vector<PhaseConfig> phases;
  KeyValues task_keys;                 // in fine-tuning: `task`, and that task's own
  std::optional<std::string> best_by;  // in fine-tuning: the score that chooses the run's model
  std::vector<std::string> warnings;   // about settings that are allowed but probably not meant
};

// For a program that is given KEY=VALUE arguments and no config file.
DeviceRequest device_from_overrides(const std::vector<std::string>& overrides, DeviceRequest defaults);

// For --list-keys: every key of a run, with its default.
KeyValues all_keys(const Config& defaults, const std::string& phase_prefix);

}  // namespace bert
