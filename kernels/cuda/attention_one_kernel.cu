// Attention's backward pass in one kernel, for sequences of up to 128 tokens. A block takes a whole sequence of one
// head, so it finds each score and dropout draw once, moves each value once, and can sum the QKV bias gradient too.
//
// Each of 8 warps owns 16 keys, whose gradients stay in its registers. The queries come in two tiles. The warps
// leave a tile's score gradients in shared memory, and then divide its queries among them to find their gradient.
#include <optional>

#include "kernels/cuda/attention_tensor_core.cuh"
#include "kernels/cuda/column_sums.cuh"

namespace bert::cuda {
namespace {

constexpr int kMaxLength = 128;
constexpr int kQueryRows = kMaxLength / 2;
constexpr int kWarps = kMaxLength / 16;
constexpr int kThreads = 32 * kWarps;

enum Part { kQuery, kKey, kValue, kParts };

template <class T, int D, int kStageCount>
struct SequenceTiles {
  SharedTile<T, D, kMaxLength> keys;
  union {
    SharedTile<T, D, kMaxLength> values;                // until they are in registers, and at the end their gradient
    SharedTile<T, kQueryRows, kMaxLength> score_grads;  // [keys, a tile's queries]
  };
  SharedTile<T, D, kQueryRows> queries[kStageCount], output_grads[kStageCount];
  SharedTile<T, D, kQueryRows> outputs;  // only a chunk's own copier reads it, so one stage does
  float log2_sum_exp[kMaxLength], delta[kMaxLength];
  float column_sums[kParts][kWarps][D];  // of each 16 rows of the gradient
  int sequence;                          // waits here for the end, since there is no register to spare
};

// Memory bandwidth limits this kernel, so one block should load or store while another multiplies.
template <int D>
constexpr int kResidentBlocks = kGeneration >= 80 && D < 128 ? 2 : 1;

static_assert(2 * (sizeof(SequenceTiles<__half, 64, 2>) + 1024) <= 164 << 10, "two blocks must fit an A100");
static_assert(sizeof(SequenceTiles<__half, 64, 1>) <= 64 << 10, "a block must fit a T4");

// Reads threadIdx.x in a way that the compiler cannot move. Otherwise it would work out addresses before the loop, and
// keep them in registers that the products need.
BERT_DEVICE uint32_t thread_index_afresh() {
  uint32_t index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

template <class T, int D, bool kDrops>
class SequenceBackward {
 public:
  BERT_DEVICE explicit SequenceBackward(const Attention& op) : op_(op), tile_(op, {0, 1}, blockIdx.x, kMaxLength, D) {}

  // `bias_sums` is [B, 3H], or null.
  BERT_DEVICE void run(float* bias_sums) {
    if (threadIdx.x == 0) tiles_.sequence = tile_.sequence;
    load_keys_and_first_queries();
#pragma unroll 1
    for (int first = 0; first < tile_.length; first += kQueryRows) {
      if (first > 0) {
        leave_stage();
        land_queries();
        await_own_copies();
      }
      find_deltas(first);
      if (first + kQueryRows < tile_.length) start_queries(kQueryRows);
      take_queries(first);
    }
    __syncthreads();
    if (own() < tile_.length) {
      write(kKey, key_grad_, tile_.scale(), tiles_.keys, 0, own(), 0);
      write(kValue, value_grad_, 1, tiles_.values, 0, own(), 0);
    }
    if (bias_sums == nullptr) return;
    __syncthreads();
    write_bias_sums(bias_sums);
  }

 private:
  static constexpr int kSteps = D / 16;
  using Tiles = SequenceTiles<T, D, kStages>;
  using QueryCopy = TileCopy<T, D, kQueryRows, kThreads>;

  static BERT_DEVICE int stage(int first) { return first / kQueryRows % kStages; }
  BERT_DEVICE int own() const { return 16 * warp_; }

  BERT_DEVICE void load_keys_and_first_queries() {
    TileCopy<T, D, kMaxLength, kThreads> keys, values;
    keys.start(tiles_.keys, tile_.in<T>(op_.qkv.value, kKey), 0, tile_.length);
    values.start(tiles_.values, tile_.in<T>(op_.qkv.value, kValue), 0, tile_.length);
    start_queries(0);
    if (const int query = static_cast<int>(threadIdx.x); query < kMaxLength) {
      tiles_.log2_sum_exp[query] = query < tile_.length ? tile_.per_query(op_.log_sum_exp)[query] * kLog2E : 0.0F;
    }
    keys.land(tiles_.keys);
    values.land(tiles_.values);
    land_queries();
    await_copies();
    unrolled<kSteps>([&](int step) { values_[step] = tiles_.values.as_left(own(), step); });
  }

  BERT_DEVICE void start_queries(int first) {
    const uint32_t thread = thread_index_afresh();
    queries_.start(tiles_.queries[stage(first)], tile_.in<T>(op_.qkv.value, kQuery), first, tile_.length, thread);
    output_grads_.start(tiles_.output_grads[stage(first)], tile_.in<T>(op_.output.grad), first, tile_.length, thread);
    outputs_.start(tiles_.outputs, tile_.in<T>(op_.output.value), first, tile_.length, thread);
  }

  BERT_DEVICE void land_queries() {
    queries_.land(tiles_.queries[0]);
    output_grads_.land(tiles_.output_grads[0]);
    outputs_.land(tiles_.outputs);
  }

  // Each thread reads only the chunks that it has copied itself, so this needs no barrier.
  BERT_DEVICE void find_deltas(int first) {
    const uint32_t thread = thread_index_afresh();
    unrolled<QueryCopy::kTurns>([&](int turn) {
      const Floats<> output = load_whole(QueryCopy::place(tiles_.outputs, thread, turn));
      const Floats<> grad = load_whole(QueryCopy::place(tiles_.output_grads[stage(first)], thread, turn));
      float sum = 0;
      unrolled<kGroup>([&](int i) { sum += output[i] * grad[i]; });
      sum = warp_reduce<D / kGroup>(sum, Sum()) * reciprocal_fast(op_.dropout.scale);
      const int row = QueryCopy::row(thread) + turn * QueryCopy::kRowsAtOnce;
      if (QueryCopy::chunk(thread) == 0) tiles_.delta[first + row] = sum;
    });
  }

  BERT_DEVICE void take_queries(int first) {
    __syncthreads();
    if (own() < tile_.length) add_to_key_grads(first);
    __syncthreads();
    write_query_grads(first);
  }

  // Keys past the sequence's end get a weight of 0. They were loaded as zeros, but a score of 0 would overflow beside
  // real scores that are far below it. Queries past the end need no mask: all that was loaded for them is 0.
  BERT_DEVICE void mask_keys(Block& scores) const {
    unrolled<8>(
        [&](int i) { scores[i] = own() + Block::row(Block::row_half(i)) < tile_.length ? scores[i] : -INFINITY; });
  }

  BERT_DEVICE void add_to_key_grads(int first) {
    const auto& queries = tiles_.queries[stage(first)];
    const auto& output_grads = tiles_.output_grads[stage(first)];
#pragma unroll 1
    for (int row = 0; row < min(kQueryRows, tile_.length - first); row += 16) {
      Block weights;
      Block grads;
      unrolled<kSteps>([&](int step) {
        multiply_add<T>(weights, tiles_.keys.as_left(own(), step), queries.as_right_transposed(row, step));
        multiply_add<T>(grads, values_[step], output_grads.as_right_transposed(row, step));
      });
      if (own() + 16 > tile_.length) mask_keys(weights);
      softmax_backward<kDrops, Owner::keys>(
          weights, grads, op_, tile_, own(), first + row,
          [&](int i) { return of_column(tiles_.log2_sum_exp + first + row, i); },
          [&](int i) { return of_column(tiles_.delta + first + row, i); });
      tiles_.score_grads.put(own(), row / 16, grads);
      const auto score_grads = to_fragment<T>(grads);
      const auto kept_weights = to_fragment<T>(weights);
      unrolled<kSteps>([&](int step) {
        multiply_add<T>(key_grad_[step], score_grads, queries.as_right(row, step));
        multiply_add<T>(value_grad_[step], kept_weights, output_grads.as_right(row, step));
      });
    }
  }

  // A warp takes half the channels of 16 queries.
  BERT_DEVICE void write_query_grads(int first) {
    const int row = warp_ / 2 * 16;
    const int first_step = warp_ % 2 * (kSteps / 2);
    if (first + row >= tile_.length) return;
    Block grad[kSteps / 2];
#pragma unroll 1
    for (int key = 0; key < tile_.length; key += 16) {
      const auto score_grads = tiles_.score_grads.as_left_transposed(key, row / 16);
      unrolled<kSteps / 2>(
          [&](int step) { multiply_add<T>(grad[step], score_grads, tiles_.keys.as_right(key, first_step + step)); });
    }
    write(kQuery, grad, tile_.scale(), tiles_.queries[stage(first)], first, row, first_step);
  }

  // Writes a warp's blocks of the gradient, and sums their columns as they were rounded. Rows past the end are 0.
  template <int kCount, class Tile>
  BERT_DEVICE void write(Part part, const Block (&grad)[kCount], float scale, Tile& through, int first, int row,
                         int first_step) {
    const float factor = scale * op_.dropout.scale;
    through.write_through(grad, {{factor, factor}}, row, tile_.in<T>(op_.qkv.grad, part), first, tile_.length,
                          first_step);
    unrolled<kCount>([&](int step) {
      Block sums;
      multiply_add<T>(sums, fragment_of_ones<T>(), through.as_right(row, first_step + step));
      float* to = tiles_.column_sums[part][(first + row) / 16] + 16 * (first_step + step);
      if (Block::lane_row() != 0) return;
      *reinterpret_cast<float2*>(to + Block::column(0)) = make_float2(sums[0], sums[1]);
      *reinterpret_cast<float2*>(to + Block::column(4)) = make_float2(sums[4], sums[5]);
    });
  }

  BERT_DEVICE void write_bias_sums(float* bias_sums) const {
    const int part = static_cast<int>(threadIdx.x * 4 / D);
    const int column = static_cast<int>(threadIdx.x * 4 % D);
    if (part >= kParts) return;
    Floats<4> total;
#pragma unroll 1
    for (int row = 0; row < tile_.length; row += 16)
      total += load_whole<4>(tiles_.column_sums[part][row / 16] + column);
    store_whole(bias_sums + (tiles_.sequence * kParts + part) * tile_.hidden + tile_.head * D + column, total);
  }

  const Attention& op_;
  const HeadTile tile_;
  Tiles& tiles_ = shared_tiles<Tiles>();
  const int warp_ = warp_index();
  QueryCopy queries_, output_grads_, outputs_;
  Fragment<Along::row> values_[kSteps];
  Block key_grad_[kSteps];
  Block value_grad_[kSteps];
};

// Grid: a block for each sequence and head. Block: 8 warps. A warp owns 16 keys, and a thread owns 8 values of each of
// the warp's 16 x 16 blocks, as Block describes.
template <class T, int D, bool kDrops>
__global__ __launch_bounds__(kThreads, kResidentBlocks<D>) void flash_attend_backward_whole(Attention op,
                                                                                            float* bias_sums) {
  // No card before sm_80 has the shared memory for heads of 128.
  if constexpr (kGeneration >= kFirstGenerationFor<T> && (D < 128 || kGeneration >= 80)) {
    SequenceBackward<T, D, kDrops>(op).run(bias_sums);
  } else {
    __trap();
  }
}

}  // namespace

bool has_one_kernel_backward(DType dtype, int64_t head_size, int64_t length, const Context& context) {
  bool fits = false;
  dispatch_heads(dtype, head_size, context, [&](auto tag, auto size) {
    constexpr int D = decltype(size)::value;
    fits = bytes_of_tiles<SequenceTiles, typename decltype(tag)::type, D>(context) <= context.max_shared_bytes &&
           (D < 128 || context.code_generation >= 80);
  });
  return fits && length > 0 && length <= kMaxLength;
}

void one_kernel_backward(const Attention& op, const Context& context) {
  // Each sequence leaves a row of sums for the bias. If those rows do not fit, another kernel sums the gradient.
  std::optional<ColumnSums> sums;
  if (op.qkv_bias_grad.present()) sums = ColumnSums::if_room_for(op.offsets.rows - 1, op.qkv.grad.cols, context);
  dispatch_shape(op, context, [&](auto tag, auto size, auto drops) {
    using T = typename decltype(tag)::type;
    constexpr int D = decltype(size)::value;
    const Grid grid((op.offsets.rows - 1) * op.heads, 1, kThreads, bytes_of_tiles<SequenceTiles, T, D>(context));
    launch(flash_attend_backward_whole<T, D, decltype(drops)::value>, grid, context, op, sums ? sums->memory : nullptr);
  });
  if (sums) return sums->add_to(context, op.qkv_bias_grad.as<float>());
  backward(LinearTail{op.qkv_bias_grad}, op.qkv.grad, context);
}

}  // namespace bert::cuda
