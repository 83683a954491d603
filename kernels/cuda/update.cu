// One step of the optimizer for all tensors at once, in up to five launches. The norms, the clipping and the check for
// overflow stay on the GPU, so the host never waits between them. After an overflow the kernels that follow the norm
// return at once, which leaves the moments and the weights as they were.
//
// LAMB and AdamW sweep over memory three times. StableAdamW sweeps twice, and once more if the gradient is clipped.
//
// Every operation is exactly rounded and never fused, so that different cards give the same bits.
#include "kernels/cuda/memory.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWidth = 4;  // floats in 16 bytes

// Calls body(index in the chunk, values available there) for this thread's share of the block's chunk.
template <class Body>
BERT_DEVICE void for_each_group(const UpdateChunk& chunk, const Body& body) {
  for (int i = static_cast<int>(threadIdx.x) * kWidth; i < chunk.size; i += kThreads * kWidth) {
    body(i, chunk.size - i);
  }
}

BERT_DEVICE void add_squares(const Floats<kWidth>& values, float& sum) {
  unrolled<kWidth>([&](int i) { sum = fmaf(values[i], values[i], sum); });
}

BERT_DEVICE bool overflowed(const Update& op) { return !isfinite(*op.grad_norm.as<double>()); }

BERT_DEVICE double norm_of_chunks(const Update& op, int64_t first, int64_t count, int column,
                                  BlockReducer<double>& reduce) {
  double sum = 0;
  for (int64_t i = threadIdx.x; i < count; i += kThreads) sum += op.chunk_sums.row<double>(first + i)[column];
  return sqrt(reduce(sum, Sum()));
}

BERT_DEVICE float next_second_moment(const Update& op, float v, float grad) {
  return __fadd_rn(__fmul_rn(op.beta2, v), __fmul_rn(op.one_minus_beta2, __fmul_rn(grad, grad)));
}

// Advances the moments, and returns Adam's direction.
BERT_DEVICE float advance(const Update& op, float grad, float& m, float& v) {
  m = __fadd_rn(__fmul_rn(op.beta1, m), __fmul_rn(op.one_minus_beta1, grad));
  v = next_second_moment(op, v, grad);
  const float spread = __fadd_rn(__fsqrt_rn(__fmul_rn(op.second_correction, v)), op.epsilon);
  return __fdiv_rn(__fmul_rn(op.first_correction, m), spread);
}

// Sums the squares of each chunk's gradient. Grid: a block for each chunk. Block: 256 threads, which take turns along
// the chunk, 4 values at a time.
__global__ void square_gradients(Update op) {
  float sum = 0;
  const UpdateChunk chunk = op.chunks.as<UpdateChunk>()[blockIdx.x];
  for_each_group(chunk, [&](int at, int available) {
    add_squares(load<kWidth>(op.flat.grad.as<float>() + chunk.gradient_offset() + at, available), sum);
  });
  const double total = BlockReducer<double>()(sum, Sum());
  if (threadIdx.x == 0) op.chunk_sums.row<double>(blockIdx.x)[0] = total;
}

// Grid: one block, so that the sum has a fixed order. Block: 256 threads. A thread owns every 256th chunk's sum.
__global__ void find_gradient_norm(Update op) {
  BlockReducer<double> reduce;
  const double norm = norm_of_chunks(op, 0, op.chunks.rows, 0, reduce);
  if (threadIdx.x == 0) *op.grad_norm.as<double>() = norm / op.loss_scale;
}

// Advances the moments, replaces the gradient by the update's direction, and sums the squares that the trust ratio
// needs. Grid: a block for each chunk. Block: 256 threads, which take turns along the chunk, 4 values at a time.
__global__ void find_direction(Update op) {
  if (overflowed(op)) return;
  const UpdateChunk chunk = op.chunks.as<UpdateChunk>()[blockIdx.x];
  const float decay = op.segments.as<UpdateSegment>()[chunk.segment].weight_decay;
  const float factor = op.gradient_factor(*op.grad_norm.as<double>());
  float weight_squares = 0;
  float direction_squares = 0;
  float* grads = op.flat.grad.as<float>() + chunk.gradient_offset();
  float* first = op.first_moment.as<float>() + chunk.moment_offset();
  float* second = op.second_moment.as<float>() + chunk.moment_offset();
  for_each_group(chunk, [&](int at, int available) {
    const Floats<kWidth> weights = load<kWidth>(op.flat.master.as<float>() + chunk.offset + at, available);
    Floats<kWidth> x = load<kWidth>(grads + at, available);
    Floats<kWidth> m = load<kWidth>(first + at, available);
    Floats<kWidth> v = load<kWidth>(second + at, available);
    unrolled<kWidth>([&](int i) {
      x[i] = __fadd_rn(advance(op, __fmul_rn(factor, x[i]), m[i], v[i]), __fmul_rn(decay, weights[i]));
    });
    store(first + at, m, available);
    store(second + at, v, available);
    store(grads + at, x, available);
    add_squares(weights, weight_squares);
    add_squares(x, direction_squares);
  });
  BlockReducer<double> reduce;
  const double2 totals = make_double2(reduce(weight_squares, Sum()), reduce(direction_squares, Sum()));
  if (threadIdx.x == 0) op.chunk_sums.as<double2>()[blockIdx.x] = totals;
}

// Finds each tensor's learning rate times its trust ratio. Grid: a block for each segment. Block: 256 threads. A thread
// owns every 256th chunk of the segment.
__global__ void find_step_sizes(Update op) {
  if (overflowed(op)) return;
  const UpdateSegment segment = op.segments.as<UpdateSegment>()[blockIdx.x];
  BlockReducer<double> reduce;
  const double weight_norm = norm_of_chunks(op, segment.first_chunk, segment.chunk_count, 0, reduce);
  const double direction_norm = norm_of_chunks(op, segment.first_chunk, segment.chunk_count, 1, reduce);
  if (threadIdx.x == 0) op.step_sizes.as<float>()[blockIdx.x] = op.step_size(segment, weight_norm, direction_norm);
}

// Moves the master weights, and rounds them to the working weights. Grid: a block for each chunk. Block: 256 threads,
// which take turns along the chunk, 8 values at a time.
template <class T>
__global__ void take_step(Update op) {
  if (overflowed(op)) return;
  const UpdateChunk chunk = op.chunks.as<UpdateChunk>()[blockIdx.x];
  const float step_size = op.step_sizes.as<float>()[chunk.segment];
  for (int done = 0; done < chunk.size; done += kThreads * kGroup) {
    const int i = done + static_cast<int>(threadIdx.x) * kGroup;
    const int64_t at = chunk.offset + i;
    Floats<> weights = load_paired(op.flat.master.as<float>() + at, chunk.size - i);
    const Floats<> direction = load_paired(op.flat.grad.as<float>() + chunk.gradient_offset() + i, chunk.size - i);
    unrolled<kGroup>([&](int n) { weights[n] = __fsub_rn(weights[n], __fmul_rn(step_size, direction[n])); });
    store_paired(op.flat.master.as<float>() + at, weights, chunk.size - i);
    if constexpr (!std::is_same_v<T, float>) store(op.flat.working.as<T>() + at, swap_halves(weights), chunk.size - i);
  }
}

// Sums each chunk's squares of the gradient, and its relative squares. The norm is not known at first, so the gradient
// is taken to be unclipped. A launch with `knows_norm` does the work again if that was wrong. Grid: a block for each
// chunk. Block: 256 threads, which take turns along the chunk, 4 values at a time.
__global__ void find_relative_squares(Update op, bool knows_norm) {
  const double norm = knows_norm ? *op.grad_norm.as<double>() : 0;
  if (knows_norm && (overflowed(op) || !op.clips(norm))) return;
  const UpdateChunk chunk = op.chunks.as<UpdateChunk>()[blockIdx.x];
  const float factor = op.gradient_factor(norm);
  float squares = 0;
  float relative_squares = 0;
  for_each_group(chunk, [&](int at, int available) {
    const Floats<kWidth> x = load<kWidth>(op.flat.grad.as<float>() + chunk.gradient_offset() + at, available);
    const Floats<kWidth> v = load<kWidth>(op.second_moment.as<float>() + chunk.moment_offset() + at, available);
    add_squares(x, squares);
    unrolled<kWidth>([&](int i) {
      const float grad = __fmul_rn(factor, x[i]);
      const float corrected = __fmul_rn(op.second_correction, next_second_moment(op, v[i], grad));
      const float term = __fdiv_rn(__fmul_rn(grad, grad), fmaxf(corrected, op.least_second_moment));
      relative_squares = __fadd_rn(relative_squares, term);
    });
  });
  BlockReducer<double> reduce;
  const double2 totals = make_double2(reduce(squares, Sum()), reduce(relative_squares, Sum()));
  if (threadIdx.x == 0) op.chunk_sums.as<double2>()[blockIdx.x] = totals;
}

// Grid and block: as in find_step_sizes().
__global__ void find_stable_step_sizes(Update op) {
  if (overflowed(op)) return;
  const UpdateSegment segment = op.segments.as<UpdateSegment>()[blockIdx.x];
  BlockReducer<double> reduce;
  const double root = norm_of_chunks(op, segment.first_chunk, segment.chunk_count, 1, reduce);
  if (threadIdx.x != 0) return;
  op.step_sizes.as<float>()[blockIdx.x] =
      op.stable_step_size(root / sqrt(static_cast<double>(op.size_of_tensor(segment))));
}

// Advances the moments and moves the weights. The decay joins the step first, since by itself it may be only a few of a
// weight's last bits. Grid and block: as in take_step().
template <class T>
__global__ void take_stable_step(Update op) {
  if (overflowed(op)) return;
  const UpdateChunk chunk = op.chunks.as<UpdateChunk>()[blockIdx.x];
  const float step_size = op.step_sizes.as<float>()[chunk.segment];
  const float decay = op.stable_decay(op.segments.as<UpdateSegment>()[chunk.segment], step_size);
  const float factor = op.gradient_factor(*op.grad_norm.as<double>());
  for (int done = 0; done < chunk.size; done += kThreads * kGroup) {
    const int i = done + static_cast<int>(threadIdx.x) * kGroup;
    const int available = chunk.size - i;
    float* master = op.flat.master.as<float>() + chunk.offset + i;
    float* first = op.first_moment.as<float>() + chunk.moment_offset() + i;
    float* second = op.second_moment.as<float>() + chunk.moment_offset() + i;
    const Floats<> grads = load_paired(op.flat.grad.as<float>() + chunk.gradient_offset() + i, available);
    Floats<> weights = load_paired(master, available);
    Floats<> m = load_paired(first, available);
    Floats<> v = load_paired(second, available);
    unrolled<kGroup>([&](int n) {
      const float direction = advance(op, __fmul_rn(factor, grads[n]), m[n], v[n]);
      weights[n] = __fsub_rn(weights[n], __fadd_rn(__fmul_rn(step_size, direction), __fmul_rn(decay, weights[n])));
    });
    store_paired(first, m, available);
    store_paired(second, v, available);
    store_paired(master, weights, available);
    if constexpr (!std::is_same_v<T, float>) {
      store(op.flat.working.as<T>() + chunk.offset + i, swap_halves(weights), available);
    }
  }
}

void update_stably(const Update& op, const Context& context) {
  const Grid by_chunk(op.chunks.rows, kThreads);
  launch(find_relative_squares, by_chunk, context, op, false);
  launch(find_gradient_norm, {1, kThreads}, context, op);
  if (op.max_grad_norm > 0) launch(find_relative_squares, by_chunk, context, op, true);
  launch(find_stable_step_sizes, {op.segments.rows, kThreads}, context, op);
  dispatch(op.flat.working.dtype,
           [&](auto tag) { launch(take_stable_step<typename decltype(tag)::type>, by_chunk, context, op); });
}

}  // namespace

void update(const Update& op, const Context& context) {
  if (op.is_stable) return update_stably(op, context);
  const Grid by_chunk(op.chunks.rows, kThreads);
  launch(square_gradients, by_chunk, context, op);
  launch(find_gradient_norm, {1, kThreads}, context, op);
  launch(find_direction, by_chunk, context, op);
  launch(find_step_sizes, {op.segments.rows, kThreads}, context, op);
  dispatch(op.flat.working.dtype,
           [&](auto tag) { launch(take_step<typename decltype(tag)::type>, by_chunk, context, op); });
}

}  // namespace bert::cuda
