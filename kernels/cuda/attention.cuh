// What the attention kernels share: where a block's work lies, and the calls between their files.
//
// Attention has two sides, the queries and the keys. A block owns a tile of one side, within one sequence and head, and
// walks over the other side in tiles. In the forward pass it owns queries.
//
// The backward pass is two launches, so that no sum needs an atomic. The first owns queries and finds their gradient.
// The second owns keys and finds the keys' and values' gradients. The first also leaves `delta` for the second: each
// query's output times that output's gradient, which is the mean that softmax's backward subtracts. Short sequences
// need only one launch, which is in attention_one_kernel.cu.
#pragma once

#include "kernels/cuda/memory.cuh"

namespace bert::cuda {

enum class Owner { queries, keys };

// Rows of one head within a wider tensor.
template <class T>
struct HeadRows {
  T* first;
  int stride;

  BERT_DEVICE T* operator[](int row) const { return first + int64_t{row} * stride; }
};

// Where this block's work lies. Every sequence gets as many tiles as the longest needs, and a block whose tile starts
// past its sequence's end returns at once.
struct HeadTile {
  static int64_t blocks(const Attention& op, int tile_rows) {
    return ceil_div(op.max_length, tile_rows) * op.heads * (op.offsets.rows - 1);
  }

  BERT_DEVICE HeadTile(const Attention& op, int tile_rows, int head_size) : size(head_size) {
    const unsigned tiles = (op.max_length + tile_rows - 1) / tile_rows;
    sequence = blockIdx.x / tiles / op.heads;
    head = blockIdx.x / tiles % op.heads;
    first_own = static_cast<int>(blockIdx.x % tiles) * tile_rows;
    first_row = op.offsets.as<int32_t>()[sequence];
    length = op.offsets.as<int32_t>()[sequence + 1] - first_row;
    hidden = op.heads * size;
    stream = op.dropout.head_stream(op.sequence_keys.as<uint64_t>()[sequence], head);
  }

  // `part` picks Q, K or V.
  template <class T>
  BERT_DEVICE HeadRows<T> in(const Tensor& tensor, int part = 0) const {
    return {tensor.row<T>(first_row) + part * hidden + head * size, static_cast<int>(tensor.cols)};
  }
  // This head's and sequence's part of an [A, N] tensor, which has a number for each query.
  BERT_DEVICE float* per_query(const Tensor& tensor) const { return tensor.row<float>(head) + first_row; }
  BERT_DEVICE float scale() const { return rsqrtf(static_cast<float>(size)); }

  int size, sequence, head, first_own, first_row, length, hidden;
  uint64_t stream;
};

// The two tensors of each side that backward multiplies: Q with K for the scores, the output's gradient with V for
// the weights' gradient.
template <class T>
struct Side {
  BERT_DEVICE Side(const Attention& op, const HeadTile& tile, bool queries)
      : scored(tile.in<T>(op.qkv.value, queries ? 0 : 1)),
        weighed(queries ? tile.in<T>(op.output.grad) : tile.in<T>(op.qkv.value, 2)) {}

  HeadRows<T> scored;
  HeadRows<T> weighed;
};

inline int head_size_of(const Attention& op) { return static_cast<int>(op.output.value.cols / op.heads); }

bool has_tensor_core_attention(const Attention& op, const Context& context);
void tensor_core_forward(const Attention& op, const Context& context);
void tensor_core_backward(const Attention& op, const Tensor& delta, const Context& context);
// This also finds the QKV bias's gradient, if the op has one.
void one_kernel_backward(const Attention& op, const Context& context);

}  // namespace bert::cuda
