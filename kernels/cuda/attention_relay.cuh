// Two jobs for each tile in one launch, where a tile's second job needs the first job of every tile within its reach.
//
// A block draws a ticket t. It does the first job of tile t, and then the second job of tile t - lag. No tile sees more
// than `lag` tiles ahead, so a block waits only for first jobs with tickets up to its own. Their blocks are running or
// done, and a first job never waits. So the launch ends in whatever order, and however few at a time, the GPU starts
// its blocks. The results do not depend on who drew which ticket.
#pragma once

#include <algorithm>

#include "kernels/cuda/attention.cuh"

namespace bert::cuda {

struct Relay {
  // Takes and clears the working space after its first `bytes_in_use`. The launch needs `lag` more blocks than tiles.
  static Relay prepare(const Attention& op, int tile_rows, int64_t bytes_in_use, const Context& context) {
    Tensor words{nullptr, DType::i32, op.log_sum_exp.size() + 1, 1};
    words.data = static_cast<char*>(context.take(bytes_in_use + words.bytes())) + bytes_in_use;
    zero(words, context);
    const int64_t tiles_after_first = std::max(op.max_length - 1, 0) / tile_rows;
    return {words.as<int>(), words.view(1, op.log_sum_exp.rows, op.log_sum_exp.cols),
            static_cast<int>(std::min(ceil_div(op.reach, tile_rows), tiles_after_first))};
  }

  // Draws a ticket, by way of one word of shared memory, and calls first_job(tile) if the ticket has a tile. Returns
  // the number of the tile for the second job, which is negative if there is none.
  template <class Job>
  BERT_DEVICE int lead(const Attention& op, const TileGrid& grid, int tile_rows, int head_size, void* shared,
                       const Job& first_job) const {
    if (thread() == 0) *static_cast<int*>(shared) = atomicAdd(tickets, 1);
    __syncthreads();
    // The shuffle shows the compiler that all lanes hold the same ticket.
    const int ticket = __shfl_sync(kAllLanes, *static_cast<int*>(shared), 0);
    __syncthreads();
    if (ticket < grid.count) {
      if (const HeadTile tile(op, grid, ticket, tile_rows, head_size); !tile.is_past_end()) first_job(tile);
    }
    return ticket - lag;
  }

  // The first job calls this once, after a barrier that follows its stores for other blocks.
  BERT_DEVICE void hand_over(const HeadTile& tile) const {
    if (thread() != 0) return;
    __threadfence();
    atomicAdd(flags_of(tile) + tile.first_own, 1);
  }

  // Waits until these rows of the tile's sequence and head have been handed over. It ends with a barrier.
  BERT_DEVICE void await(const HeadTile& tile, Span rows, int tile_rows) const {
    const int threads = static_cast<int>(blockDim.x * blockDim.y);
#pragma unroll 1
    for (int row = (rows.first / tile_rows + thread()) * tile_rows; row < rows.end; row += threads * tile_rows) {
      const volatile int* flag = flags_of(tile) + row;
      while (*flag == 0) {
      }
      __threadfence();
    }
    __syncthreads();
  }

  int* tickets = nullptr;
  Tensor flags;  // [A, N] i32: a tile's is at its first row
  int lag = 0;

 private:
  static BERT_DEVICE int thread() { return static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x); }
  BERT_DEVICE int* flags_of(const HeadTile& tile) const { return flags.row<int>(tile.head) + tile.first_row; }
};

}  // namespace bert::cuda
