// The kernels' working space, and copying and clearing memory.
#include <algorithm>
#include <string>

#include "core/exit_status.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/runtime.h"

namespace bert::cuda {

void* Context::take(int64_t bytes) const {
  if (bytes <= scratch.bytes()) return scratch.data;
  throw Error(ExitStatus::failure, "an op needs " + std::to_string(bytes) + " bytes of working space, and " +
                                       std::to_string(scratch.bytes()) + " were planned");
}

void copy(const Tensor& destination, const Tensor& source, const Context& context) {
  if (source.size() > 0)
    check(cudaMemcpyAsync(destination.data, source.data, source.bytes(), cudaMemcpyDeviceToDevice, context.stream),
          "copy");
}

void zero(const Tensor& tensor, const Context& context) {
  if (tensor.size() > 0) check(cudaMemsetAsync(tensor.data, 0, tensor.bytes(), context.stream), "clear memory");
}

int64_t scratch_bytes(const ScratchShape& shape) {
  const int64_t widest = round_up(std::max(shape.widest_linear, shape.classes), 8);
  // Attention's sums, with its relay's flags and counter. The rows' losses take less.
  const int64_t per_row = 2 * shape.rows * std::max<int64_t>(shape.heads, 1) + 1;
  return std::max({kPartialSums, widest, per_row}) * int64_t{sizeof(float)};
}

}  // namespace bert::cuda
