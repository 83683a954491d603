#pragma once

#include <cstdint>

namespace bert {

// Means over a global batch or an evaluation set.
struct Scores {
  double mlm_loss = 0;
  double mlm_accuracy = 0;
  double nsp_loss = 0;
  double nsp_accuracy = 0;

  double loss() const { return mlm_loss + nsp_loss; }
};

// Times are means over the ranks.
struct StepMetrics {
  int64_t step = 0;
  int64_t epoch = 0;  // from 1
  Scores scores;
  double learning_rate = 0;
  double grad_norm = 0;
  double loss_scale = 0;  // 0 unless in fp16
  int64_t overflows = 0;  // attempts at this step that were thrown away
  int64_t sequences = 0;
  int64_t tokens = 0;
  double compute_seconds = 0;
  double data_seconds = 0;
  double communication_seconds = 0;
  double save_seconds = 0;  // since the step before

  double seconds() const { return compute_seconds + data_seconds + communication_seconds; }
};

}  // namespace bert
