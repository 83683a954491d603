// The kernels' working space, and the largest shapes that they take.
#include <algorithm>

#include "core/errors.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/runtime.h"

namespace bert::cuda {

void* Context::take(int64_t bytes) const {
  if (bytes > scratch.bytes())
    fail("an op needs {} bytes of working space, and {} were planned", bytes, scratch.bytes());
  return scratch.data;
}

void zero(const Tensor& tensor, const Context& context) {
  if (tensor.size() > 0) check(cudaMemsetAsync(tensor.data, 0, tensor.bytes(), context.stream), "clear memory");
}

int64_t scratch_bytes(const ScratchShape& shape, const Context& context) {
  if (shape.hidden > kMaxHidden) {
    reject("hidden_size is {}, and the GPU kernels take up to {}. Lower it, or pass device=cpu", shape.hidden,
           kMaxHidden);
  }
  const int64_t head_size = shape.hidden / shape.heads;
  if (const int64_t most = max_head_size(context); head_size > most) {
    reject(
        "each head has {} channels, and on this GPU the kernels take up to {}. Raise num_attention_heads, or pass "
        "device=cpu",
        head_size, most);
  }
  const int64_t widest = round_up(std::max(shape.widest_linear, shape.classes), 8);
  const int64_t per_row = shape.rows * std::max<int64_t>(shape.heads, 2);  // attention's sums, or the rows' losses
  return std::max({kPartialSums, widest, per_row}) * int64_t{sizeof(float)};
}

}  // namespace bert::cuda
