#include "kernels/cpu/parallel.h"

#include <omp.h>

#include <atomic>
#include <csignal>
#include <exception>
#include <vector>

#include "core/errors.h"

namespace bert::cpu {
namespace {

// It fills two cache lines, since processors fetch them in pairs.
struct alignas(128) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

// Rooms start at the same places in nearly every op, so a thread's own stays in its cache and on its memory node.
int64_t room_stride(int64_t room_bytes) { return round_up(room_bytes, int64_t{2} << 20); }

}  // namespace

void prepare_workers(const Context& context) {
#pragma omp parallel num_threads(context.threads)
  if (omp_get_thread_num() != 0) {
    sigset_t signals;
    sigfillset(&signals);
    for (const int own_fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&signals, own_fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  }
}

void for_each_task(const char* name, int64_t count, const Context& context, const Task& task) {
  if (context.run_loop) return context.run_loop(name, count, task);
  const int threads = count > 1 ? context.threads : 1;
  std::vector<Share> shares(threads);
  for (int thread = 0; thread < threads; ++thread) {
    shares[thread].next.store(count * thread / threads, std::memory_order_relaxed);
    shares[thread].end = count * (thread + 1) / threads;
  }
  std::exception_ptr failure;
  // The team is whole or one thread, because OpenMP would end the workers that a smaller one left out.
#pragma omp parallel num_threads(threads)
  try {
    const int thread = omp_get_thread_num();
    for (int step = 0; step < threads; ++step) {
      Share& share = shares[(thread + step) % threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) task(index, thread);
      }
    }
  } catch (...) {
#pragma omp critical
    failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

void* Room::take_bytes(int64_t bytes) {
  if (bytes > bytes_left_) fail("a thread needs {} bytes of working space, and has {} left", bytes, bytes_left_);
  bytes_left_ -= bytes;
  return std::exchange(next_, next_ + bytes);
}

int64_t Workspace::bytes(const Context& context, int64_t room_bytes, int64_t shared_bytes) {
  return context.threads * room_stride(room_bytes) + shared_bytes;
}

Workspace::Workspace(const Context& context, int64_t room_bytes, int64_t shared_bytes)
    : memory_(context.scratch.as<char>()), stride_(room_stride(room_bytes)), threads_(context.threads) {
  const int64_t needed = bytes(context, room_bytes, shared_bytes);
  if (needed > context.scratch.bytes()) {
    fail("an op needs {} bytes of working space, and {} were planned", needed, context.scratch.bytes());
  }
}

}  // namespace bert::cpu
