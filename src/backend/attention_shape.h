// What decides whether a library's attention can serve a model.
#pragma once

#include <cstdint>

namespace bert {

struct AttentionShape {
  int64_t hidden = 0;
  int64_t heads = 0;
  double dropout = 0;
  bool has_window = false;  // in any layer
  bool is_rotated = false;
};

}  // namespace bert
