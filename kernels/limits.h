// The largest sizes that the kernels take. The kernels are written in terms of these, and backend/op_limits.h holds
// each op to them. This header needs no CUDA, so that a dry run can check a model against a GPU that is not there.
#pragma once

#include <cstdint>

#include "core/host_device.h"

namespace bert {

// Of a micro-batch or a table, on every back end. Rows are named by 32-bit indexes, and a GPU's loops step past the
// last row before they stop, so half of that range is left free.
constexpr int64_t kMaxRows = int64_t{1} << 30;

namespace cuda {

// CUDA's own limits on a grid.
constexpr int64_t kMaxBlocksX = (int64_t{1} << 31) - 1;
constexpr int64_t kMaxBlocksY = 65535;

// One block holds a whole row of LayerNorm in its registers.
constexpr int64_t kMaxHidden = 4096;

// The product that stands in for cuBLASLt's has a tile for each block, with a dense layer's width along the grid's y.
constexpr int kProductTile = 64;
constexpr int64_t kMaxDenseWidth = kMaxBlocksY * kProductTile;

// The attention kernel that serves any head size. A warp owns a few rows, and takes the other side's rows 32 at a time.
struct PortableAttention {
  static constexpr int kOwnRows = 4;
  static constexpr int kOtherRows = 32;
  static constexpr int kMaxHeadSize = 256;  // a lane keeps 8 channels of each result in registers

  // A row of the other side has an odd length in shared memory, so that the lanes' rows start in different banks.
  BERT_HOST_DEVICE static constexpr int other_stride(int head_size) { return head_size | 1; }
  BERT_HOST_DEVICE static constexpr int warp_floats(int head_size) { return 2 * (head_size + kOtherRows) * kOwnRows; }
  static constexpr int shared_bytes(int head_size, int warps) {
    return (warps * warp_floats(head_size) + 2 * kOtherRows * other_stride(head_size)) * int{sizeof(float)};
  }

  // The largest head for which a block of one warp fits in this much shared memory.
  static constexpr int max_head_size(int max_shared_bytes) {
    int size = kMaxHeadSize;
    while (size > 0 && shared_bytes(size, 1) > max_shared_bytes) --size;
    return size;
  }
};

}  // namespace cuda
}  // namespace bert
