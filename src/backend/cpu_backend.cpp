#include "backend/cpu_backend.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "core/memory.h"
#include "core/text.h"

namespace bert {

void CpuBackend::require_precision(Precision precision) {
  if (precision == Precision::fp32 || precision == Precision::bf16) return;
  reject("precision is {}, and the CPU runs only fp32 and bf16. Pass one of those, or precision=auto",
         name_of(precision));
}

DeviceTraits CpuBackend::default_traits(int threads, int64_t memory_bytes, Precision precision) {
  require_precision(precision);
  const bool is_bf16 = precision == Precision::bf16;
  const std::string instructions =
      is_bf16 && !cpu::bf16_instructions().empty() ? std::string(cpu::bf16_instructions()) : cpu::vector_instructions();
  return {.description = fmt::format("cpu ({}, {})", instructions, name_of(precision)),
          .precision = precision,
          .dtype = dtype_of(precision),
          .memory_bytes = memory_bytes,
          .full_speed_tokens = std::max(2048, 256 * threads),
          .recompute_gelu = true,
          .is_host = true,
          .packs_weights = is_bf16};
}

CpuBackend::CpuBackend(int threads, DeviceTraits traits, bool reproducible)
    : traits_(std::move(traits)), context_{.threads = threads, .fixed_tiles = reproducible} {
  cpu::prepare_workers(context_);
}

std::shared_ptr<void> CpuBackend::allocate(int64_t bytes) {
  packed_rows_.clear();  // the addresses may be those of freed weights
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

void CpuBackend::pack_once(const Op& op) {
  const auto* linear = std::get_if<Linear>(&op);
  const auto* classify = std::get_if<Classify>(&op);
  if (linear == nullptr && classify == nullptr) return;
  const Parameter& weight = linear != nullptr ? linear->weight : classify->weight;
  if (!weight.packed.present()) return;
  if (std::exchange(packed_rows_[weight.packed.data], weight.master.rows) != weight.master.rows)
    cpu::pack(weight, context_);
}

void CpuBackend::update(const Update& op) {
  cpu::update(op, context_);
  packed_rows_.clear();
}

void CpuBackend::forward(const Op& op) {
  pack_once(op);
  std::visit([&](const auto& concrete) { cpu::forward(concrete, context_); }, op);
}

void CpuBackend::backward(const Op& op) {
  pack_once(op);
  std::visit([&](const auto& concrete) { cpu::backward(concrete, context_); }, op);
}

}  // namespace bert
