// The numbers that a step or an evaluation yields. src/report shows and stores them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace bert {

using NamedValues = std::vector<std::pair<std::string, double>>;

// The value NAME of a named set or of a type of entity is called SET/NAME, and in files SET_NAME.
inline std::string flat_score_name(std::string name) {
  if (const size_t slash = name.rfind('/'); slash != std::string::npos) name[slash] = '_';
  return name;
}

// The score that chooses a phase's best step.
struct Ranking {
  bool is_set() const { return !score.empty(); }

  std::string score;
  bool prefers_low = false;
};

// One of the head's losses, as a mean over a global batch or an evaluation set.
struct MeanLoss {
  std::string name;
  double loss = 0;
  double accuracy = 0;
  bool is_computed = true;  // false if the phase has none of the rows that it reads
};

struct Scores {
  // What training minimises.
  double loss() const {
    double sum = 0;
    for (const MeanLoss& part : parts) sum += part.loss;
    return sum;
  }
  // "loss", and then NAME_loss and NAME_accuracy for each part that was computed.
  NamedValues named() const {
    NamedValues values = {{"loss", loss()}};
    for (const MeanLoss& part : parts) {
      if (part.is_computed)
        values.insert(values.end(), {{part.name + "_loss", part.loss}, {part.name + "_accuracy", part.accuracy}});
    }
    return values;
  }

  std::vector<MeanLoss> parts;
};

// Where one rank's seconds went.
struct RankTimes {
  double compute = 0;
  double data = 0;
  double communication = 0;  // including the wait for slower ranks
  double flops = 0;          // of its share of the batch
  double update = 0;         // the optimizer's part of `compute`

  double total() const { return compute + data + communication; }
  void add(const RankTimes& other, double weight = 1) {
    compute += weight * other.compute;
    data += weight * other.data;
    communication += weight * other.communication;
    flops += weight * other.flops;
    update += weight * other.update;
  }
};

inline RankTimes mean_of(const std::vector<RankTimes>& ranks) {
  RankTimes mean;
  for (const RankTimes& rank : ranks) mean.add(rank, 1 / static_cast<double>(ranks.size()));
  return mean;
}

// The one that computed longest.
inline size_t slowest_of(const std::vector<RankTimes>& ranks) {
  size_t slowest = 0;
  for (size_t rank = 1; rank < ranks.size(); ++rank)
    slowest = ranks[rank].compute > ranks[slowest].compute ? rank : slowest;
  return slowest;
}

// What one source of a mixture gave to a step.
struct SourceMetrics {
  std::string name;
  int64_t sequences = 0;
  int64_t tokens = 0;
};

struct StepMetrics {
  int64_t step = 0;
  int64_t epoch = 0;  // from 1
  Scores scores;
  double learning_rate = 0;
  double grad_norm = 0;
  double loss_scale = 0;  // 0 unless in fp16
  int64_t overflows = 0;  // attempts at this step that were thrown away
  double sequences = 0;
  double tokens = 0;
  double flops = 0;
  std::vector<RankTimes> ranks;
  double save_seconds = 0;              // since the step before
  std::optional<int64_t> phase_tokens;  // up to and including this step, if the run has counted them from the start
  bool batch_is_growing = false;
  std::vector<SourceMetrics> sources;  // if they have names
};

}  // namespace bert
