#pragma once

#include <cstdint>

namespace bert {

// As much of a model as decides whether a library's attention can serve it.
struct AttentionShape {
  int64_t hidden = 0;
  int64_t heads = 0;
  double dropout = 0;
};

}  // namespace bert
