// What the attention kernels share: where a block's work lies, and the calls between their files.
//
// Attention has two sides, the queries and the keys. A block owns a tile of one side, within one sequence and head, and
// walks over the other side in tiles. In the forward pass it owns queries.
//
// The backward pass is two launches, so that no sum needs an atomic. The first owns queries and finds their gradient.
// The second owns keys and finds the keys' and values' gradients. The first also leaves `delta` for the second: each
// query's output times that output's gradient, which is the mean that softmax's backward subtracts. Short sequences
// need only one launch, which is in attention_one_kernel.cu.
//
// With a window, a block walks only over the rows within its reach. With a rotation, forward turns Q and K in place
// (attention_rotation.cuh), and backward turns their gradients back as it writes them.
#pragma once

#include "kernels/cuda/memory.cuh"

namespace bert::cuda {

enum class Owner { queries, keys };

// Rows of one head within a wider tensor. An address's terms stay in 32 bits until it is needed, to save registers.
template <class T>
struct HeadRows {
  char* part;  // where the first head starts in the tensor's first row
  unsigned first_row, row_bytes, first_channel;

  BERT_DEVICE T* at(int row, int channel) const {
    const unsigned within_row = (first_channel + channel) * unsigned{sizeof(T)};
    return reinterpret_cast<T*>(part + (uint64_t{first_row + row} * row_bytes + within_row));
  }
  BERT_DEVICE T* operator[](int row) const { return at(row, 0); }
  BERT_DEVICE T* below(T* place, int rows) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(place) + rows * row_bytes);
  }
};

// Positions within a sequence.
struct Span {
  int first, end;
};

// Whether a query and a key this far apart, in either direction, see each other.
BERT_DEVICE bool is_within(int distance, unsigned reach) { return distance + reach <= 2 * reach; }

// Numbers a launch's tiles by sequence, then by head, then by position. Some of them start past their sequence's end.
//
// If the lengths are alike, each sequence gets as many tiles as the longest needs, and a division finds a tile's
// sequence. Otherwise the tiles are packed: a sequence gets at most two more than it needs, and a search finds it.
struct TileGrid {
  static TileGrid of(const Attention& op, int tile_rows) {
    const int64_t sequences = op.offsets.rows - 1;
    const int64_t of_longest = ceil_div(op.max_length, tile_rows);
    const int64_t packed = op.real_rows / tile_rows + sequences;
    if (2 * sequences * of_longest > 3 * packed) return {static_cast<int>(packed * op.heads), 0};
    return {static_cast<int>(sequences * of_longest * op.heads), static_cast<unsigned>(of_longest)};
  }

  int count;
  unsigned per_sequence;  // for each head. 0 if they are packed
};

// Where one tile's work lies. All lanes of a warp must construct it together.
struct HeadTile {
  BERT_DEVICE HeadTile(const Attention& op, const TileGrid& grid, unsigned number, int tile_rows, int head_size)
      : size(head_size) {
    unsigned tiles = grid.per_sequence;
    if (tiles > 0) {
      sequence = number / (tiles * op.heads);
      number -= sequence * (tiles * op.heads);
    } else {
      sequence = find_packed(op, number, tile_rows);
      const unsigned before = packed_before(op, sequence, tile_rows);
      tiles = packed_before(op, sequence + 1, tile_rows) - before;
      number -= before * op.heads;
    }
    head = number / tiles;
    first_own = static_cast<int>(number - head * tiles) * tile_rows;
    first_row = op.offsets.as<int32_t>()[sequence];
    length = op.offsets.as<int32_t>()[sequence + 1] - first_row;
    hidden = op.heads * size;
    stream = op.dropout.head_stream(op.sequence_keys.as<uint64_t>()[sequence], head);
  }

  BERT_DEVICE bool is_past_end() const { return first_own >= length; }
  // The other side's rows that these rows of one side see.
  BERT_DEVICE Span seen_by(int first, int rows, int reach) const {
    const int end = min(first + rows, length);
    return {first - min(reach, first), end + min(reach, length - end)};
  }

  // `part` picks Q, K or V.
  template <class T>
  BERT_DEVICE HeadRows<T> in(const Tensor& tensor, int part = 0) const {
    return {tensor.as<char>() + part * hidden * unsigned{sizeof(T)}, static_cast<unsigned>(first_row),
            static_cast<unsigned>(tensor.cols * sizeof(T)), static_cast<unsigned>(head * size)};
  }
  // This head's and sequence's part of an [A, N] tensor, which has a number for each query.
  BERT_DEVICE float* per_query(const Tensor& tensor) const { return tensor.row<float>(head) + first_row; }
  BERT_DEVICE float scale() const { return rsqrtf(static_cast<float>(size)); }

  int size, sequence, head, first_own, first_row, length, hidden;
  uint64_t stream;

 private:
  // The packed tiles of one head that come before this sequence's.
  static BERT_DEVICE unsigned packed_before(const Attention& op, int sequence, unsigned tile_rows) {
    return op.offsets.as<uint32_t>()[sequence] / tile_rows + sequence;
  }

  // Each lane tries one sequence, so two rounds search 1,024.
  static BERT_DEVICE int find_packed(const Attention& op, unsigned number, unsigned tile_rows) {
    int first = 0;
#pragma unroll 1
    for (auto count = static_cast<unsigned>(op.offsets.rows - 1); count > 1;) {
      const unsigned step = (count + 31) / 32;
      const unsigned tried = threadIdx.x % 32 * step;
      const bool has_begun = tried < count && packed_before(op, first + tried, tile_rows) * op.heads <= number;
      const unsigned passed = (__popc(__ballot_sync(kAllLanes, has_begun)) - 1) * step;
      first += passed;
      count = min(step, count - passed);
    }
    return first;
  }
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
inline bool uses_positions(const Attention& op) { return op.has_window() || op.rotation.present(); }

bool has_tensor_core_attention(const Attention& op, const Context& context);
void tensor_core_forward(const Attention& op, const Context& context);
void tensor_core_backward(const Attention& op, const Tensor& deltas, const Context& context);
// This also finds the QKV bias's gradient, if the op has one. It takes no window and no rotation.
void one_kernel_backward(const Attention& op, const Context& context);

}  // namespace bert::cuda
