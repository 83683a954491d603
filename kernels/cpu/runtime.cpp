// What the kernels share: threads and working space.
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

void* Scratch::take(int64_t bytes) const {
  if (bytes > memory.bytes()) fail("an op needs {} bytes of working space, and {} were planned", bytes, memory.bytes());
  return memory.data;
}

void set_threads(int threads) {
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  // A signal handler must not run on a worker: oneDNN's products point its stack into the heap.
#pragma omp parallel
  if (omp_get_thread_num() != 0) {
    sigset_t signals;
    sigfillset(&signals);
    for (const int own_fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&signals, own_fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  }
}

int64_t scratch_bytes(const ScratchShape& shape) {
  const int64_t column_sums = ColumnSums::bytes(std::max(3 * shape.hidden, shape.widest_linear));
  const int64_t row_losses = shape.rows * 2 * int64_t{sizeof(double)};
  return std::max({column_sums, row_losses, packed_product_scratch_bytes(),
                   attention_scratch_bytes(shape.length, shape.hidden / shape.heads)});
}

void copy(void* destination, const void* source, int64_t bytes) {
#pragma omp parallel for schedule(static) if (bytes > kPiece)
  for (int64_t first = 0; first < bytes; first += kPiece) {
    std::memcpy(static_cast<char*>(destination) + first, static_cast<const char*>(source) + first,
                std::min(kPiece, bytes - first));
  }
}

void zero(const Tensor& tensor) {
#pragma omp parallel for schedule(static) if (tensor.bytes() > kPiece)
  for (int64_t first = 0; first < tensor.bytes(); first += kPiece) {
    std::memset(tensor.as<char>() + first, 0, std::min(kPiece, tensor.bytes() - first));
  }
}

}  // namespace bert::cpu
