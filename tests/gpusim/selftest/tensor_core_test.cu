// mma, ldmatrix, movmatrix and cp.async, in a double-buffered matrix product with bugs that can be switched on.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "instructions/fragments.h"
#include "selftest/support.h"

namespace {

enum class Bug { kNone, kLaxWait, kNoBarrierAfterWait, kNoBarrierBeforeReuse };

__device__ uint32_t shared_address(const void* p) { return __cvta_generic_to_shared(p); }

__device__ void copy_async(void* to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes));
}

template <class T>
__device__ void mma(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#define MMA(type)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, __half>) {  // NOLINT(bugprone-branch-clone): the check does not read the PTX
    MMA("f16");
  } else {
    MMA("bf16");
  }
#undef MMA
}

// C[m, 64] = A[m, k] B[k, 64], with 64 rows to a block and 16 to a warp.
template <class T>
__global__ void multiply(const T* a, const T* b, float* c, int m, int k, Bug bug) {
  __shared__ alignas(16) T a_tile[2][64][16], b_tile[2][16][64];
  const int t = threadIdx.x, warp = t / 32, lane = t % 32;
  const auto fetch = [&](int step) {
    const int row = blockIdx.x * 64 + t / 2;
    if (step < k / 16) {
      copy_async(&a_tile[step % 2][t / 2][t % 2 * 8], a + row * k + step * 16 + t % 2 * 8, row < m ? 16 : 0);
      copy_async(&b_tile[step % 2][t / 8][t % 8 * 8], b + (step * 16 + t / 8) * 64 + t % 8 * 8, 16);
    }
    asm volatile("cp.async.commit_group;");
  };
  float sums[8][4] = {};
  fetch(0);
  for (int step = 0; step < k / 16; ++step) {
    fetch(step + 1);
    if (bug == Bug::kLaxWait) {  // NOLINT(bugprone-branch-clone): the check does not read the PTX
      asm volatile("cp.async.wait_group 2;");
    } else {
      asm volatile("cp.async.wait_group 1;");
    }
    if (bug != Bug::kNoBarrierAfterWait) __syncthreads();
    uint32_t a_part[4], b_part[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a_part[0]), "=r"(a_part[1]), "=r"(a_part[2]), "=r"(a_part[3])
                 : "r"(shared_address(&a_tile[step % 2][warp * 16 + lane % 16][lane / 16 * 8])));
#pragma unroll
    for (int n = 0; n < 8; ++n) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                   : "=r"(b_part[0]), "=r"(b_part[1])
                   : "r"(shared_address(&b_tile[step % 2][lane % 16][n * 8])));
      mma<T>(sums[n], a_part, b_part);
    }
    if (bug != Bug::kNoBarrierBeforeReuse) __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    const int row = blockIdx.x * 64 + warp * 16 + lane / 4 + i % 4 / 2 * 8;
    if (row < m) c[row * 64 + i / 4 * 8 + lane % 4 * 2 + i % 2] = sums[i / 4][i % 4];
  }
}

// Small whole numbers, so that every sum is exact.
int a_value(int i) { return i * 7 % 23 - 11; }
int b_value(int i) { return i * 5 % 19 - 9; }

template <class T>
std::vector<float> run_product(int m, int k, Bug bug) {
  const DeviceArray<T> a(tabulate(m * k, [](int i) { return T(float(a_value(i))); }));
  const DeviceArray<T> b(tabulate(k * 64, [](int i) { return T(float(b_value(i))); }));
  const DeviceArray<float> c(m * 64);
  multiply<<<(m + 63) / 64, 128>>>(a.get(), b.get(), c.get(), m, k, bug);
  return c.read();
}

TEST(TensorCore, PipelinedProductIsExact) {
  const int m = 70, k = 80;
  const std::vector<float> expected = tabulate(m * 64, [&](int i) {
    float sum = 0;
    for (int j = 0; j < k; ++j) sum += a_value(i / 64 * k + j) * b_value(j * 64 + i % 64);
    return sum;
  });
  EXPECT_EQ(run_product<__nv_bfloat16>(m, k, Bug::kNone), expected);
  EXPECT_EQ(run_product<__half>(m, k, Bug::kNone), expected);
}

TEST(TensorCore, PipelineBugsAreCaught) {
  EXPECT_FAULT(run_product<__half>(64, 64, Bug::kLaxWait), "before the wait for the cp.async");
  EXPECT_FAULT(run_product<__half>(64, 64, Bug::kNoBarrierAfterWait), "race: read after a write");
  // The first warp runs ahead, and starts to refill the tile that the second has yet to read.
  EXPECT_FAULT(run_product<__half>(64, 64, Bug::kNoBarrierBeforeReuse), "before the wait.*thread \\(32, ");
}

enum class OlderMma { kM16n8k8, kRowRow, kRowCol, kColRow, kColCol };

// A lane has 4 values of A, 4 of B and 8 sums, of which m16n8k8 uses the first 4, 2 and 4.
__global__ void multiply_once(OlderMma kind, const __half* all_a, const __half* all_b, float* all_sums) {
  const uint2 a = reinterpret_cast<const uint2*>(all_a)[threadIdx.x];
  const uint2 b = reinterpret_cast<const uint2*>(all_b)[threadIdx.x];
  float* c = all_sums + 8 * threadIdx.x;
#define MMA(layouts)                                                                                   \
  asm("mma.sync.aligned.m8n8k4." layouts                                                               \
      ".f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"     \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]) \
      : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y))
  if (kind == OlderMma::kRowRow) MMA("row.row");
  if (kind == OlderMma::kRowCol) MMA("row.col");
  if (kind == OlderMma::kColRow) MMA("col.row");
  if (kind == OlderMma::kColCol) MMA("col.col");
#undef MMA
  if (kind == OlderMma::kM16n8k8) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(b.x));
  }
}

// Each function maps (lane, value) to an element. Those of A and B are (m, k) and (n, k), and sum i starts at i.
template <class A, class B, class C>
void expect_one_product(OlderMma kind, int terms, int sums_per_lane, A a_at, B b_at, C c_at) {
  const auto spread = [](auto element_of, int (*value_of)(int)) {
    return tabulate(128, [&](int i) {
      const gpusim::Element at = element_of(i / 4, i % 4);
      return __half(float(value_of(at.row * 16 + at.column)));
    });
  };
  const DeviceArray<__half> a(spread(a_at, a_value)), b(spread(b_at, b_value));
  const DeviceArray<float> sums(tabulate(256, [](int i) { return float(i); }));
  multiply_once<<<1, 32>>>(kind, a.get(), b.get(), sums.get());
  const auto expected = [&](int i) {
    const gpusim::Element at = c_at(i / 8, i % 8);
    float sum = i;
    for (int k = 0; k < terms && i % 8 < sums_per_lane; ++k) {
      sum += a_value(at.row * 16 + k) * b_value(at.column * 16 + k);
    }
    return sum;
  };
  EXPECT_EQ(sums.read(), tabulate(256, expected));
}

TEST(TensorCore, TuringsProductIsExact) {
  const auto b_at = [](int lane, int value) {
    return gpusim::Element{gpusim::b_element(lane, value).column, gpusim::b_element(lane, value).row};
  };
  expect_one_product(OlderMma::kM16n8k8, 8, 4, gpusim::a_element, b_at, gpusim::c_element);
}

// The four products are given different operands, as blocks along the diagonal of a larger one.
TEST(TensorCore, VoltasProductsAreExactInEveryLayout) {
  const auto operand_at = [](bool along_k) {
    return [=](int lane, int value) {
      const gpusim::Element at = gpusim::quad_pair_operand_element(lane, value, along_k);
      return gpusim::Element{at.row + 8 * gpusim::quad_pair_of(lane), at.column};
    };
  };
  const auto c_at = [](int lane, int value) {
    const gpusim::Element at = gpusim::quad_pair_c_element(lane, value);
    return gpusim::Element{at.row + 8 * gpusim::quad_pair_of(lane), at.column + 8 * gpusim::quad_pair_of(lane)};
  };
  expect_one_product(OlderMma::kRowRow, 4, 8, operand_at(true), operand_at(false), c_at);
  expect_one_product(OlderMma::kRowCol, 4, 8, operand_at(true), operand_at(true), c_at);
  expect_one_product(OlderMma::kColRow, 4, 8, operand_at(false), operand_at(false), c_at);
  expect_one_product(OlderMma::kColCol, 4, 8, operand_at(false), operand_at(true), c_at);
}

__global__ void load_and_transpose(uint32_t* out, int lanes) {
  __shared__ alignas(16) uint16_t matrix[64];
  const int t = threadIdx.x;
  matrix[t] = t, matrix[t + 32] = t + 32;
  __syncwarp();
  if (t >= lanes) return;
  uint32_t straight, loaded_transposed, moved;
  const uint32_t row = t < 8 ? shared_address(matrix + 8 * t) : 1;  // .x1 ignores the other lanes' addresses
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(straight) : "r"(row));
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(loaded_transposed) : "r"(row));
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(moved) : "r"(straight));
  out[t] = straight, out[32 + t] = loaded_transposed, out[64 + t] = moved;
}

TEST(TensorCore, SingleMatricesAndTransposes) {
  const DeviceArray<uint32_t> out(96);
  load_and_transpose<<<1, 32>>>(out.get(), 32);
  const auto expected = [](int i) -> uint32_t {
    const int first = i < 32 ? 2 * i : i % 4 * 16 + i % 32 / 4;
    return first | (first + (i < 32 ? 1 : 8)) << 16;
  };
  EXPECT_EQ(out.read(), tabulate(96, expected));
  EXPECT_FAULT((load_and_transpose<<<1, 32>>>(out.get(), 16)), "needs all 32 lanes");
}

__global__ void copy_part(const int* in, int* out, int bytes) {
  __shared__ alignas(16) int staged[5];
  copy_async(staged, in, bytes);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(staged + 4)), "l"(in + 1));
  asm volatile("cp.async.wait_all;" ::: "memory");
  for (int i = 0; i < 5; ++i) out[i] = staged[i];
}

TEST(TensorCore, ShortCopiesReadNoFurtherAndFillWithZeros) {
  const DeviceArray<int> in(std::vector{1, 2}), out(5);
  copy_part<<<1, 1>>>(in.get(), out.get(), 8);
  EXPECT_EQ(out.read(), (std::vector{1, 2, 0, 0, 2}));
  EXPECT_FAULT((copy_part<<<1, 1>>>(in.get(), out.get(), 12)), "out-of-bounds global");
}

}  // namespace
