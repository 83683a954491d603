// A shuffle that gives the same order with every compiler, so that a run can be resumed by another build.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/random.h"

namespace bert {

// Fisher-Yates on our own generator: std::shuffle differs between standard libraries.
template <class T>
void shuffle(std::vector<T>& items, uint64_t key) {
  for (size_t count = items.size(); count > 1; --count) {
    std::swap(items[count - 1], items[child_key(key, count) % count]);
  }
}

}  // namespace bert
