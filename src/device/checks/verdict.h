// Turns bert_doctor's measurements into advice.
#pragma once

#include <string>
#include <vector>

namespace bert {

struct Measurements {
  std::vector<double> product_flops;  // by rank
  double peak_flops = 0;              // 0 if unknown
  double bus_bandwidth = 0;           // bytes per second; 0 for a lone rank
  bool on_gpus = false;
};

// What would slow a run on these ranks, in plain words and with a remedy each.
std::vector<std::string> find_slowness(const Measurements& measured);

}  // namespace bert
