#pragma once

#include "config/config.h"
#include "core/json.h"
#include "tokenizer/tokenizer.h"
#include "train/task.h"

namespace bert {

// A task whose samples every rank holds in memory, and which ends by writing results.json, predictions.json and model/.
class FinetuningTask : public Task, private BlockSource {
 public:
  const Summary& summary() const override { return summary_; }
  const BlockSource& training_data() const override { return *this; }
  std::optional<NamedValues> evaluate(Evaluator& evaluator, bool is_last) override;

 protected:
  struct Judgement {
    NamedValues scores;
    Json predictions;
  };

  // `config` must outlive the task.
  explicit FinetuningTask(const Config& config) : config_(config) {}

  // Ends the constructor. Either set may be empty.
  void set_samples(Samples training, Samples held_out);
  // From the head's scores for each held-out sample.
  virtual Judgement judge(const std::vector<Values>& scores) const = 0;

 private:
  std::vector<int64_t> block_sizes() const override;
  Samples read_block(int64_t block, uint64_t epoch_key) const override;

  const Config& config_;
  Samples training_;
  std::vector<int64_t> order_;  // of training_, as it is cut into blocks
  Samples held_out_;
  Summary summary_;
};

}  // namespace bert
