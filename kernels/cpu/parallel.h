// The one way in which the CPU kernels use threads, and the working space that goes with it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/cpu/kernels.h"

namespace bert::cpu {

// Each thread begins with an equal run of the tasks, and then helps the others with theirs. So a thread meets the same
// memory in loop after loop, and a slow one holds nobody up. No result may depend on which thread takes a task.
void for_each_task(const char* name, int64_t count, const Context& context, const Task& task);

// Calls body(first, end, thread) on runs of `count` items, each of which has `width` values.
template <class Body>
void for_each_run(const char* name, int64_t count, int64_t width, const Context& context, const Body& body) {
  constexpr int64_t kValuesInATask = 16384;
  const int64_t run = ceil_div(kValuesInATask, std::max<int64_t>(width, 1));
  for_each_task(name, ceil_div(count, run), context,
                [&](int64_t task, int thread) { body(task * run, std::min(count, (task + 1) * run), thread); });
}

// The width of pieces that give each thread some of `width` columns. They are whole cache lines.
inline int64_t column_piece(int64_t width, const Context& context) {
  return std::clamp<int64_t>(width / (2 * context.threads) / 16 * 16, 16, 1024);
}

// What is left of one thread's working space. A function that takes it by value gives back all that it took.
class Room {
 public:
  Room(char* memory, int64_t bytes) : next_(memory), bytes_left_(bytes) {}

  template <class T>
  static constexpr int64_t bytes_for(int64_t count) {
    return round_up(count * int64_t{sizeof(T)}, 64);
  }
  template <class T>
  T* take(int64_t count) {
    return static_cast<T*>(take_bytes(bytes_for<T>(count)));
  }

 private:
  void* take_bytes(int64_t bytes);

  char* next_;
  int64_t bytes_left_;
};

// One op's use of the context's scratch: a room for each thread, and then a part that they share.
class Workspace {
 public:
  // Fails if the scratch was planned for smaller shapes.
  Workspace(const Context& context, int64_t room_bytes, int64_t shared_bytes = 0);
  static int64_t bytes(const Context& context, int64_t room_bytes, int64_t shared_bytes);

  Room room(int thread) const { return {memory_ + thread * stride_, stride_}; }
  template <class T>
  T* shared() const {
    return reinterpret_cast<T*>(memory_ + threads_ * stride_);
  }

 private:
  char* memory_;
  int64_t stride_;
  int threads_;
};

// The room that a kernel needs to work in fp32 on a few rows as wide as this tensor's. A tensor in fp32 needs none.
inline int64_t row_room_bytes(int64_t width) { return 8 * Room::bytes_for<float>(width); }
inline int64_t row_room_bytes(const Tensor& like) { return like.dtype == DType::f32 ? 0 : row_room_bytes(like.cols); }

// Calls body(row) or body(row, room) for each row of a tensor.
template <class Body>
void for_each_row(const char* name, const Tensor& tensor, const Context& context, const Body& body) {
  constexpr bool kNeedsRoom = std::is_invocable_v<Body, int64_t, Room>;
  const Workspace space(context, kNeedsRoom ? row_room_bytes(tensor) : 0);
  for_each_run(name, tensor.rows, tensor.cols, context, [&](int64_t first, int64_t end, int thread) {
    for (int64_t row = first; row < end; ++row) {
      if constexpr (kNeedsRoom) {
        body(row, space.room(thread));
      } else {
        body(row);
      }
    }
  });
}

}  // namespace bert::cpu
