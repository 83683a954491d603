// The tables of rotary positions (Su et al., 2021), in the form of Attention::rotation. Layers that turn by the same
// angles share one.
#pragma once

#include <map>
#include <utility>

#include "backend/arena.h"
#include "model/model_spec.h"

namespace bert {

class Rotations {
 public:
  // Takes room for sequences up to this length.
  Rotations(Arena& arena, const ModelSpec& spec, int64_t length);

  // Absent if such a layer does not rotate.
  Tensor of(const AttentionSpec& attention) const;
  // Must come before the first op that reads a table. Later calls do nothing.
  void fill(Backend& backend);

 private:
  std::map<std::pair<double, int64_t>, Tensor> tables_;  // by theta and the number of heads
  bool is_filled_ = false;
};

}  // namespace bert
