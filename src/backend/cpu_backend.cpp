#include "backend/cpu_backend.h"

#include <algorithm>

#include "core/errors.h"
#include "core/memory.h"
#include "core/text.h"

namespace bert {

DeviceTraits CpuBackend::default_traits(int threads, int64_t memory_bytes) {
  return {.description = fmt::format("cpu ({}, fp32)", cpu::vector_instructions()),
          .memory_bytes = memory_bytes,
          .full_speed_tokens = std::max(2048, 256 * threads),
          .recompute_gelu = true,
          .is_host = true};
}

CpuBackend::CpuBackend(int threads, DeviceTraits traits, bool reproducible)
    : traits_(std::move(traits)), context_{.threads = threads, .fixed_tiles = reproducible} {
  cpu::prepare_workers(context_);
}

std::shared_ptr<void> CpuBackend::allocate(int64_t bytes) {
  std::shared_ptr<void> memory = map_memory(bytes);
  if (!memory)
    reject("the system refused {} of memory. Lower micro_batch_size, or raise `ulimit -v`", format_bytes(bytes));
  return memory;
}

void CpuBackend::upload(const Tensor& destination, const void* source) {
  cpu::copy(destination.data, source, destination.bytes(), context_);
}

void CpuBackend::download(void* destination, const Tensor& source) {
  cpu::copy(destination, source.data, source.bytes(), context_);
}

void CpuBackend::forward(const Op& op) {
  std::visit([&](const auto& concrete) { cpu::forward(concrete, context_); }, op);
}

void CpuBackend::backward(const Op& op) {
  std::visit([&](const auto& concrete) { cpu::backward(concrete, context_); }, op);
}

}  // namespace bert
