// What every fine-tuning task has in common. A task's own file makes the samples and scores the predictions.
#pragma once

#include "config/config.h"
#include "core/json.h"
#include "data/block_source.h"
#include "tasks/result_files.h"
#include "tokenizer/tokenizer.h"
#include "train/task.h"

namespace bert {

// A task whose samples every rank holds in memory, and which ends by writing results.json, predictions.json and model/.
class FinetuningTask : public Task, private BlockSource {
 public:
  const Summary& summary() const override { return summary_; }
  const ModelDefinition& model() const { return definition_; }
  Mixture training_data() const override { return unmixed(*this); }
  void require_room_for_results() const override { result_files_.require_room(); }
  void claim_results() const override { result_files_.claim(); }
  std::optional<NamedValues> evaluate(Evaluator& evaluator) override;
  void write_results(Evaluator& evaluator, int64_t step, double epochs) const override;
  // Makes the results those of the step with the best such score. It refuses a score that the task will not give.
  void rank_by(const std::string& score, const KeyValues& task_keys);

 protected:
  struct Judgement {
    NamedValues scores;
    Json predictions;
    Json remarks = Json::object();  // what results.json says after the scores, such as how they were made
  };

  // `config` must outlive the task.
  FinetuningTask(const Config& config, std::shared_ptr<const Head> head)
      : result_files_(config), definition_(config.model, std::move(head), config.freeze) {}

  // Ends the constructor. Either set may be empty. `targets` is whatever else the samples' labels stand for.
  void set_samples(Samples training, Samples held_out, std::string_view targets = {});
  static Json scores_as_json(const NamedValues& scores);
  // From the head's scores for each held-out sample.
  virtual Judgement judge(const std::vector<Values>& scores) const = 0;
  // The right answers for the held-out samples, in any form that changes when they do.
  virtual Json held_out_truth() const = 0;

 private:
  std::vector<int64_t> block_sizes() const override;
  Samples read_block(int64_t block, uint64_t epoch_key) const override;

  ResultFiles result_files_;
  ModelDefinition definition_;
  Samples training_;
  std::vector<int64_t> order_;  // of training_, as it is cut into blocks
  Samples held_out_;
  Summary summary_;
  Judgement latest_;
};

// Reads the task's data. The config must outlive the task.
using OpenFinetuningTask = std::function<std::shared_ptr<FinetuningTask>(const Config&)>;

// A task's own keys, as a config sets them.
struct TaskSettings {
  KeyValues keys;
  OpenFinetuningTask open;
};

// One value of the config's `task`.
struct FinetuningKind {
  std::string name;
  int64_t usual_sequence_length = 0;
  // Those that only this task has. They need no place in the recipe, which has the fingerprint of the samples.
  KeyValues keys;
  std::function<TaskSettings(const Section& top, const Config&)> read_keys;
  bool encodes_single_words = false;
};

}  // namespace bert
