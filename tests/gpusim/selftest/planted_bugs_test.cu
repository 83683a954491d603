// Each kernel is correct for some arguments and has a bug for others. The bug must be caught and its twin must pass.
#include <csignal>

#undef NDEBUG
#include <cassert>

#include "selftest/support.h"

namespace {

class PlantedBug : public testing::Test {
 protected:
  const DeviceArray<int> in{tabulate(64, [](int i) { return i; })};
  const DeviceArray<int> out{64, 0};
};

__global__ void copy(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x]; }

TEST_F(PlantedBug, GlobalOutOfBounds) {
  copy<<<1, 64>>>(in.get(), out.get());
  EXPECT_EQ(out.read(), in.read());
  EXPECT_FAULT((copy<<<1, 64>>>(in.get(), out.get() + 1)),
               "out-of-bounds global access: 4 bytes at offset 256 of a 256-byte allocation.*kernel .*copy\\(.*"
               "block \\(0, 0, 0\\), thread \\(63, 0, 0\\).*PTX line [0-9]+: st.global.*planted_bugs_test.cu:[0-9]+");
  EXPECT_FAULT((copy<<<1, 64>>>(in.get() - 1, out.get())), "offset -4 of");
}

TEST_F(PlantedBug, FreedAndHostPointers) {
  int* freed = DeviceArray<int>(64, 0).get();
  EXPECT_FAULT((copy<<<1, 1>>>(freed, out.get())), "freed 256-byte allocation");
  int on_host = 0;
  EXPECT_FAULT((copy<<<1, 1>>>(&on_host, out.get())), "neither device nor pinned");
}

TEST_F(PlantedBug, HostAccessToDeviceMemory) {
  EXPECT_FAULT(*static_cast<volatile int*>(out.get() + 3) = 1, "host access to device memory at offset 12");
  EXPECT_EXIT(raise(SIGSEGV), testing::KilledBySignal(SIGSEGV), "");
}

__global__ void load_vector(const int* from, int* to) {
  *reinterpret_cast<int4*>(to) = *reinterpret_cast<const int4*>(from);
}

TEST_F(PlantedBug, Misaligned) {
  load_vector<<<1, 1>>>(in.get() + 4, out.get());
  EXPECT_EQ(out.read()[3], 7);
  EXPECT_FAULT((load_vector<<<1, 1>>>(in.get() + 2, out.get())), "misaligned access: 16 bytes");
}

TEST_F(PlantedBug, UnwrittenGlobalMemoryMayBeCopiedButNotRead) {
  const DeviceArray<int> partial(64), duplicate(64, 0);
  EXPECT_CUDA(cudaMemset(partial.get(), 0, 4 * 10 + 3));
  EXPECT_CUDA(cudaMemcpy(duplicate.get(), partial.get(), 256, cudaMemcpyDeviceToDevice));
  copy<<<1, 10>>>(duplicate.get(), out.get());
  EXPECT_EQ(duplicate.read()[11], -1);
  EXPECT_FAULT((copy<<<1, 11>>>(duplicate.get(), out.get())), "read of unwritten global memory: 4 bytes at offset 40");
}

__global__ void index_arrays(int* to, int in_static, int in_dynamic, int in_local) {
  __shared__ volatile int first[8], second[8];
  extern __shared__ int dynamic[];
  volatile int local[8];
  first[0] = second[0] = 1;
  first[in_static] = dynamic[in_dynamic] = local[in_local] = 2;
  to[0] = second[0] + first[7] + local[7];
}

TEST_F(PlantedBug, SharedAndLocalBounds) {
  index_arrays<<<1, 1, 16>>>(out.get(), 7, 3, 7);
  EXPECT_EQ(out.read()[0], 5);
  EXPECT_FAULT((index_arrays<<<1, 1, 16>>>(out.get(), 8, 3, 7)),
               "out-of-bounds shared.*offset 32 of the 32-byte.*first");
  EXPECT_FAULT((index_arrays<<<1, 1, 16>>>(out.get(), -1, 3, 7)), "out-of-bounds shared.*offset -4 of");
  EXPECT_FAULT((index_arrays<<<1, 1, 16>>>(out.get(), 7, 4, 7)), "out-of-bounds shared.*dynamic");
  EXPECT_FAULT((index_arrays<<<1, 1, 16>>>(out.get(), 7, 3, 8)), "out-of-bounds local");
  EXPECT_FAULT((index_arrays<<<1, 1, 16>>>(out.get(), 6, 3, 7)), "unwritten shared");
}

__global__ void only_first_block_writes(int* to) {
  __shared__ volatile int value;
  if (blockIdx.x == 0) value = 4;
  to[blockIdx.x] = value;
}

TEST_F(PlantedBug, SharedMemoryDoesNotOutliveItsBlock) {
  only_first_block_writes<<<1, 1>>>(out.get());
  EXPECT_EQ(out.read()[0], 4);
  EXPECT_FAULT((only_first_block_writes<<<2, 1>>>(out.get())), "unwritten shared.*block \\(1, 0, 0\\)");
}

enum Sync { kNothing, kShuffle, kHalfWarps, kWarp, kWarpInBranches, kBlock };

__device__ void synchronise(Sync how) {
  if (how == kShuffle) asm volatile("{.reg .b32 t; shfl.sync.idx.b32 t, 0, 0, 31, -1;}" ::: "memory");
  if (how == kHalfWarps) __syncwarp(threadIdx.x % 32 < 16 ? 0xffff : 0xffff0000);
  if (how == kWarp) __syncwarp();
  if (how == kWarpInBranches) {
    asm volatile(
        "{.reg .pred p; setp.lt.u32 p, %0, 5; @p bra A; bar.warp.sync -1; bra B; A: bar.warp.sync -1; B:}" ::"r"(
            threadIdx.x)
        : "memory");
  }
  if (how == kBlock) __syncthreads();
}

// Threads swap values with a partner. Shorts, so that neighbours share a word without racing.
__global__ void exchange(int* to, int partner_bit, Sync before_read, Sync before_overwrite) {
  __shared__ volatile short values[64];
  const int t = threadIdx.x;
  values[t] = 0;
  __syncthreads();
  values[t] = t;
  synchronise(before_read);
  to[t] = values[t ^ partner_bit];
  synchronise(before_overwrite);
  values[t] = 0;
}

TEST_F(PlantedBug, SharedRaces) {
  const std::pair<int, Sync> enough[] = {
      {32, kBlock}, {16, kWarp}, {16, kWarpInBranches}, {1, kHalfWarps}, {0, kNothing}};
  for (const auto& pair : enough) {
    exchange<<<1, 64>>>(out.get(), pair.first, pair.second, pair.second);
    EXPECT_EQ(out.read(), tabulate(64, [&](int t) { return t ^ pair.first; }));
  }
  const std::pair<int, Sync> too_little[] = {{32, kWarp}, {16, kHalfWarps}, {1, kShuffle}, {1, kNothing}};
  for (const auto& pair : too_little) {
    EXPECT_FAULT((exchange<<<1, 64>>>(out.get(), pair.first, pair.second, kBlock)), "shared-memory race");
    EXPECT_FAULT((exchange<<<1, 64>>>(out.get(), pair.first, kBlock, pair.second)), "shared-memory race");
  }
}

__global__ void all_write_one_place(int* to, int factor, bool then_atomic) {
  __shared__ int flag;
  *static_cast<volatile int*>(&flag) = 1 + factor * threadIdx.x;
  __syncthreads();
  if (then_atomic) atomicAdd(&flag, 1);
  to[threadIdx.x] = *static_cast<volatile int*>(&flag);
}

TEST_F(PlantedBug, SharedWritesMustAgreeAndAtomicsNeedABarrier) {
  all_write_one_place<<<1, 64>>>(out.get(), 0, false);
  EXPECT_EQ(out.read()[63], 1);
  EXPECT_FAULT((all_write_one_place<<<1, 64>>>(out.get(), 1, false)), "race: two writes");
  EXPECT_FAULT((all_write_one_place<<<1, 64>>>(out.get(), 0, true)), "race: read after a write");
}

__global__ void between_blocks(int* data, int read_step, int write_step, int factor) {
  data[blockIdx.x * write_step + 8] = data[blockIdx.x * read_step + 16] + factor * blockIdx.x;
}

TEST_F(PlantedBug, RacesBetweenBlocks) {
  between_blocks<<<2, 1>>>(in.get(), 1, 1, 1);
  between_blocks<<<2, 1>>>(in.get(), 0, 0, 0);  // the same value twice
  EXPECT_EQ(in.read()[9], 18);
  EXPECT_FAULT((between_blocks<<<2, 1>>>(in.get(), 0, 0, 1)), "race between blocks: write");
  EXPECT_FAULT((between_blocks<<<2, 1>>>(in.get(), 1, 8, 0)), "race between blocks: write");
  EXPECT_FAULT((between_blocks<<<2, 1>>>(in.get(), -8, 1, 0)), "race between blocks: read");
}

__global__ void last_block_sums(int* data, bool fence) {
  data[2 + blockIdx.x] = blockIdx.x;
  if (fence) __threadfence();
  if (atomicAdd(data, 1) != gridDim.x - 1) return;
  for (int i = 0; i < gridDim.x; ++i) data[1] += data[2 + i];
}

TEST_F(PlantedBug, HandingOverBetweenBlocksNeedsAFence) {
  EXPECT_FAULT((last_block_sums<<<5, 1>>>(out.get(), false)), "race between blocks");
  last_block_sums<<<5, 1>>>(out.get(), true);
  EXPECT_EQ(out.read()[1], 10);
}

__global__ void barriers(int* to, int exit_from, int other_barrier_from) {
  if (threadIdx.x >= exit_from) return;
  if (threadIdx.x >= other_barrier_from) {
    to[threadIdx.x] = __syncthreads_or(0);
  } else {
    __syncthreads();
    to[threadIdx.x] = 1;
  }
}

TEST_F(PlantedBug, DivergentBarriers) {
  barriers<<<1, 64>>>(out.get(), 32, 64);
  EXPECT_EQ(out.read(), tabulate(64, [](int t) { return int{t < 32}; }));
  EXPECT_FAULT((barriers<<<1, 64>>>(out.get(), 40, 64)), "divergent barrier: lanes 0xffffff00");
  EXPECT_FAULT((barriers<<<1, 64>>>(out.get(), 64, 32)), "divergent barrier: other threads wait at PTX line");
  EXPECT_FAULT((barriers<<<1, 64>>>(out.get(), 64, 8)), "divergent barrier");
}

__global__ void half_shuffles(int* to, unsigned mask, int from) {
  if (threadIdx.x < 16) to[threadIdx.x] = __shfl_sync(mask, threadIdx.x, from);
  __syncthreads();
}

TEST_F(PlantedBug, ShuffleMasks) {
  half_shuffles<<<1, 32>>>(out.get(), 0xffff, 3);
  EXPECT_EQ(out.read()[0], 3);
  half_shuffles<<<1, 32>>>(out.get(), 0xffff, 20);
  EXPECT_EQ(out.read()[0], -1);
  EXPECT_FAULT((half_shuffles<<<1, 32>>>(out.get(), 0xffffffff, 3)), "divergent warp-level instruction");
  EXPECT_FAULT((half_shuffles<<<1, 32>>>(out.get(), 0xff, 3)), "not in its own member mask");
}

__global__ void asserts(int value) {
  if (value == 2) __trap();
  assert(value == 0);
}

TEST_F(PlantedBug, AssertionsAndTraps) {
  asserts<<<1, 1>>>(0);
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_FAULT((asserts<<<1, 1>>>(1)), "assertion 'value == 0' failed at .*planted_bugs_test.cu");
  EXPECT_FAULT((asserts<<<1, 1>>>(2)), "trap");
}

__global__ void unknown_opcode() { asm volatile("pmevent 1;"); }
__global__ void unknown_modifier(int* p) { asm volatile("prmt.b32.f4e %0, %0, %0, %0;" : "+r"(*p)); }

TEST_F(PlantedBug, UnknownInstructions) {
  EXPECT_FAULT((unknown_opcode<<<1, 1>>>()), "unknown instruction.*pmevent");
  EXPECT_FAULT((unknown_modifier<<<1, 1>>>(out.get())), "unknown instruction: .f4e");
}

}  // namespace
