// Chooses how one phase runs on the job's GPUs. All ranks make every call, and get the same answer.
#pragma once

#include <vector>

#include "device/tuning/layer_contests.h"
#include "device/tuning/referee.h"
#include "model/model.h"

namespace bert {

class Tuner {
 public:
  Tuner(const World& world, Backend& backend, ChoiceStore& store)
      : world_(world), backend_(backend), store_(store), referee_(world, backend, store) {}

  // Returns the winner's place among `options`. `step` is one rank's share of a step.
  size_t choose_micro_batch_size(const LayerShape& step, const std::vector<SizeOption>& options);
  Tactics choose_tactics(const LayerShape& layer, const ModelDefinition& definition, const ModelOptions& options);
  // Records that the tactics for this layer failed together, so that later launches take the plain path too.
  void withdraw_tactics(const LayerShape& layer, const std::string& reason);

 private:
  Tactics choose_products(const LayerShape& layer, const ModelDefinition& definition, const ModelOptions& options);
  // Turns `field` on in `tactics` if that wins.
  void try_switch(const char* op, const char* name, bool Tactics::*field, const LayerShape& layer, Tactics& tactics);
  void report_on_cudnn(const LayerShape& layer, const Tactics& tactics);

  const World& world_;
  Backend& backend_;
  ChoiceStore& store_;
  Referee referee_;
};

}  // namespace bert
