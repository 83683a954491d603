// The contests that are judged on a whole layer of each kind, forward and backward.
#pragma once

#include <optional>
#include <vector>

#include "device/checks/layer_trial.h"
#include "device/tuning/contest.h"
#include "kernels/tactics.h"

namespace bert {

// A layer and the micro-batch that it usually gets.
struct LayerShape {
  std::string describe() const;

  ModelConfig model;
  MicroBatchCounts micro_batch;
  int64_t full_length = 0;
};

// One change to the tactics that have won so far.
class TacticContest final : public Contest {
 public:
  struct Rival {
    std::string name;
    Tactics tactics;
    bool uses_cudnn = false;
  };

  TacticContest(Backend& backend, const std::string& op, const LayerShape& layer, Tactics plain, Rival rival);

  std::vector<std::string> set_up() override;
  void prepare(size_t candidate, int size) override;
  void run() override { (*trial_)->run(); }
  std::vector<Tensor> results() const override { return results_; }

 private:
  Backend& backend_;
  LayerShape layer_;
  Tactics plain_;
  Rival rival_;
  std::optional<Planned<LayerTrial>> trial_;
  std::vector<Tensor> results_;
};

struct SizeOption {
  int64_t sequences = 0;
  int64_t bytes = 0;  // that training would take
};

// How many sequences go into one micro-batch. A size's time is that of all the micro-batches that a rank then needs in
// a step.
class MicroBatchContest final : public Contest {
 public:
  // `step` is one rank's share of a step. The first option is the plain one.
  MicroBatchContest(Backend& backend, const LayerShape& step, std::vector<SizeOption> options);

  std::vector<std::string> set_up() override;
  void prepare(size_t candidate, int size) override;
  void run() override { (*trial_)->run(); }
  std::vector<Tensor> results() const override { return results_; }
  // All sequences are the same, so the gradients grow with their number.
  double result_scale() const override;
  double runs_needed() const override;

 private:
  RepeatedBatch batch_of(int64_t sequences) const;

  Backend& backend_;
  LayerShape step_;
  std::vector<SizeOption> options_;
  std::vector<bool> has_room_;
  size_t prepared_ = kPlain;
  std::optional<Planned<LayerTrial>> trial_;
  std::vector<Tensor> results_;
};

}  // namespace bert
