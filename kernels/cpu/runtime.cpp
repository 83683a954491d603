// What the CPU kernels share: their threads, their working space, and copying and clearing memory.
#include <omp.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "core/errors.h"
#include "kernels/cpu/column_sums.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/packed_product.h"

namespace bert::cpu {

constexpr int64_t kPiece = 1 << 18;  // bytes that a thread copies or clears at a time

void* Context::take(int64_t bytes) const {
  if (bytes <= scratch.bytes()) return scratch.data;
  fail("an op needs {} bytes of working space, and {} were planned", bytes, scratch.bytes());
}

// A signal handler must not run on a worker, because oneDNN's products point the stack into the heap.
void prepare_workers(const Context& context) {
#pragma omp parallel num_threads(context.threads)
  if (omp_get_thread_num() != 0) {
    sigset_t signals;
    sigfillset(&signals);
    for (const int own_fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&signals, own_fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  }
}

int64_t scratch_bytes(const ScratchShape& shape, const Context& context) {
  const int64_t column_sums = ColumnSums::bytes(std::max(5 * shape.hidden, shape.widest_linear));  // see ResidualNorm
  const int64_t row_losses = shape.rows * 2 * int64_t{sizeof(double)};
  return std::max({column_sums, row_losses, packed_product_scratch_bytes(context),
                   attention_scratch_bytes(shape.length, shape.hidden / shape.heads, context)});
}

void copy(void* destination, const void* source, int64_t bytes, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static) if (bytes > kPiece)
  for (int64_t first = 0; first < bytes; first += kPiece) {
    std::memcpy(static_cast<char*>(destination) + first, static_cast<const char*>(source) + first,
                std::min(kPiece, bytes - first));
  }
}

void zero(const Tensor& tensor, const Context& context) {
#pragma omp parallel for num_threads(context.threads) schedule(static) if (tensor.bytes() > kPiece)
  for (int64_t first = 0; first < tensor.bytes(); first += kPiece) {
    std::memset(tensor.as<char>() + first, 0, std::min(kPiece, tensor.bytes() - first));
  }
}

}  // namespace bert::cpu
