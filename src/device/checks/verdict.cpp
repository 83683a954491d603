#include "device/checks/verdict.h"

#include <fmt/format.h>

#include <algorithm>

namespace bert {

std::vector<std::string> find_slowness(const Measurements& measured) {
  std::vector<std::string> findings;
  const auto [slowest, fastest] = std::ranges::minmax_element(measured.product_flops);
  if (*slowest < 0.7 * *fastest) {
    findings.push_back(fmt::format(
        "rank {} multiplies at {:.0f}% of the fastest rank's rate, and every step waits for it. Look for other "
        "programs or throttling on its {}",
        slowest - measured.product_flops.begin(), 100 * *slowest / *fastest,
        measured.on_gpus ? "GPU (nvidia-smi)" : "cores"));
  }
  if (*fastest < 0.3 * measured.peak_flops) {
    findings.push_back(
        fmt::format("products reach only {:.2g}% of the card's peak. Look for other programs, a power "
                    "limit or throttling (nvidia-smi)",
                    100 * *fastest / measured.peak_flops));
  }
  if (measured.on_gpus && measured.bus_bandwidth > 0 && measured.bus_bandwidth < 2e9) {
    findings.push_back(
        fmt::format("the GPUs exchange only {:.2g} GB/s, so small batches will wait for the network. "
                    "NCCL_DEBUG=INFO shows whether NCCL has fallen back to sockets",
                    measured.bus_bandwidth / 1e9));
  }
  return findings;
}

}  // namespace bert
