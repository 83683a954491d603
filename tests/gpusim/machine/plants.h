// Times and faults that `--plant` gives to chosen pieces of work, by a pattern on their labels.
//
// Plants apply in the order given. `wrong` fills a product's last column with ones, and makes a kernel do nothing.
// `unrepeatable` flips the lowest bit of another value of a product at each call.
//
// On the planted clock, work starts when its stream is free, the events that it awaits have passed, and the host has
// queued it. Streams overlap perfectly, copies and the host take no time, and a collective starts with its last rank.
#pragma once

#include <string>

namespace gpusim {

struct Planted {
  double seconds = 0;
  bool is_wrong = false;
  bool is_unrepeatable = false;
  bool is_refused = false;
};

// If so, events read a clock that only planted times advance. It is the same on every rank.
bool has_plants();
Planted planted_on(const std::string& label);

}  // namespace gpusim
