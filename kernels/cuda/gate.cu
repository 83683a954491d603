// Gate on a GPU, in one kernel each way. Forward reads 2I values of a row and writes I. Backward reads 3I and writes
// 2I.
#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/memory.cuh"

namespace bert::cuda {
namespace {

constexpr int kThreads = 128;

// A thread's 8 columns of one row. Threads run on from one row to the next, so that no width leaves lanes idle.
struct GateGroup {
  static int64_t blocks(const Gate& op) {
    return ceil_div(op.output.value.rows * ceil_div(op.output.value.cols, kGroup), kThreads);
  }

  BERT_DEVICE explicit GateGroup(const Gate& op) : width(op.output.value.cols) {
    const int64_t groups = ceil_div(width, kGroup);
    const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
    row = index / groups;
    column = index % groups * kGroup;
    available = row < op.output.value.rows ? width - column : 0;
  }

  template <class T>
  BERT_DEVICE T* in(const Tensor& tensor, int half = 0) const {
    return tensor.row<T>(row) + half * width + column;
  }

  int64_t width, row, column, available;
};

// Grid: a block for every 128 groups of 8 outputs. Block: 128 threads. A thread owns one group.
template <class T>
__global__ void gate(Gate op) {
  const GateGroup group(op);
  const Fetched<T> first = fetch(group.in<T>(op.input.value, 0), group.available);
  Floats<> result = load(group.in<T>(op.input.value, 1), group.available);
  for_each_activated(op.activation, first.widen(), [&](int i, Activated activated) { result[i] *= activated.value; });
  store(group.in<T>(op.output.value), result, group.available);
}

// Grid and block: as in gate().
template <class T>
__global__ void gate_backward(Gate op) {
  const GateGroup group(op);
  const Fetched<T> first = fetch(group.in<T>(op.input.value, 0), group.available);
  const Fetched<T> second = fetch(group.in<T>(op.input.value, 1), group.available);
  Floats<> second_grad = load(group.in<T>(op.output.grad), group.available);
  Floats<> first_grad = second.widen();
  for_each_activated(op.activation, first.widen(), [&](int i, Activated activated) {
    first_grad[i] *= second_grad[i] * activated.slope;
    second_grad[i] *= activated.value;
  });
  store(group.in<T>(op.input.grad, 0), first_grad, group.available);
  store(group.in<T>(op.input.grad, 1), second_grad, group.available);
}

}  // namespace

void forward(const Gate& op, const Context& context) {
  dispatch(op.output.value.dtype, [&](auto tag) {
    launch(gate<typename decltype(tag)::type>, {GateGroup::blocks(op), kThreads}, context, op);
  });
}

void backward(const Gate& op, const Context& context) {
  dispatch(op.output.value.dtype, [&](auto tag) {
    launch(gate_backward<typename decltype(tag)::type>, {GateGroup::blocks(op), kThreads}, context, op);
  });
}

}  // namespace bert::cuda
