// The interface of libbert_cudnn.so, the only code that calls cuDNN. It is loaded when a run asks for it, so that the
// programs start where cuDNN is absent. Its calls throw std::exception with the library's own words.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <compare>
#include <cstdint>
#include <memory>

#include "core/tensor.h"

namespace bert::cudnn {

// Everything that a graph depends on. A micro-batch may have fewer sequences and shorter ones.
struct Problem {
  bool is_backward = false;
  DType dtype = DType::bf16;
  int64_t sequences = 0;  // B
  int64_t length = 0;     // S
  int64_t heads = 0;      // A
  int64_t head_size = 0;
  float dropout = 0;

  auto operator<=>(const Problem&) const = default;
};

// A graph's tensors. The values are their ids in cuDNN.
enum Slot : int64_t {
  kQuery = 1,  // these three and their gradients point into rows of 3H values
  kKey,
  kValue,
  kOutput,  // rows of H values
  kQueryGrad,
  kKeyGrad,
  kValueGrad,
  kOutputGrad,
  kStatistics,      // [B, A, S] fp32, since sm_80 cannot read them packed
  kQueryLengths,    // [B] i32
  kKeyLengths,      // [B] i32
  kQkvStarts,       // [B + 1] i64, in values and not in rows
  kOutputStarts,    // [B + 1] i64
  kDropoutSeed,     // [1] i64
  kDropoutCounter,  // [1] i64
  kScale,           // [1] fp32, on the host
  kSlotCount
};

using Pointers = std::array<void*, kSlotCount>;

class Graph {
 public:
  virtual ~Graph() = default;
  virtual int64_t workspace_bytes() const = 0;
  // Queues the work. Slots that this graph lacks are ignored.
  virtual void run(const Pointers& pointers, void* workspace) = 0;
};

// It must outlive its graphs.
class Library {
 public:
  virtual ~Library() = default;
  // Such as 91900.
  virtual int64_t version() const = 0;
  // Compiles kernels, which takes seconds.
  virtual std::unique_ptr<Graph> build(const Problem& problem) = 0;
};

}  // namespace bert::cudnn

// On the current GPU. The caller owns the result.
extern "C" [[gnu::visibility("default")]] bert::cudnn::Library* bert_open_cudnn(cudaStream_t stream);
