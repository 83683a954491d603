// What the CPU kernels share: the size of their working space, and copying and clearing memory.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/column_sums.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/parallel.h"

namespace bert::cpu {

constexpr int64_t kPiece = 1 << 18;  // bytes that a thread copies or clears at a time

int64_t scratch_bytes(const ScratchShape& shape, const Context& context) {
  const int64_t summed = std::max(5 * shape.hidden, shape.widest_linear);  // see ResidualNorm
  const int64_t row_losses = shape.rows * 2 * int64_t{sizeof(double)};
  const int64_t logits = Room::bytes_for<float>(round_up(shape.classes, Classify::kLogitAlignment));
  const int64_t room = std::max({row_room_bytes(summed), logits, product_room_bytes(),
                                 attention_room_bytes(shape.length, shape.hidden / shape.heads)});
  const int64_t shared = std::max({ColumnSums::bytes(shape.rows, summed), row_losses, split_depth_bytes(context)});
  return Workspace::bytes(context, room, shared);
}

void copy(void* destination, const void* source, int64_t bytes, const Context& context) {
  for_each_task("copy", ceil_div(bytes, kPiece), context, [&](int64_t piece, int /*thread*/) {
    const int64_t first = piece * kPiece;
    std::memcpy(static_cast<char*>(destination) + first, static_cast<const char*>(source) + first,
                std::min(kPiece, bytes - first));
  });
}

void zero(const Tensor& tensor, const Context& context) {
  for_each_task("zero", ceil_div(tensor.bytes(), kPiece), context, [&](int64_t piece, int /*thread*/) {
    std::memset(tensor.as<char>() + piece * kPiece, 0, std::min(kPiece, tensor.bytes() - piece * kPiece));
  });
}

}  // namespace bert::cpu
