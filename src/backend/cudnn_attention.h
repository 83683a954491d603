// The Attention op run by cuDNN, in place of our kernels.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "backend/cudnn_graph.h"
#include "kernels/cuda/cudnn_staging.h"

namespace bert {

// Its dropout masks are cuDNN's own, and depend on a sequence's place in its micro-batch.
class CudnnAttention {
 public:
  // Refuses if this build or this host has no cuDNN.
  explicit CudnnAttention(const cuda::Context& context);

  static bool is_built();
  // Such as "cuDNN 9.19.0".
  std::string name() const;
  static int64_t scratch_bytes(const ScratchShape& shape);

  // The first call for a size builds its graph, and refuses if cuDNN has none.
  void forward(const Attention& op);
  void backward(const Attention& op);

 private:
  cudnn::Graph& graph_for(const cudnn::Problem& problem);
  void run(const Attention& op, bool is_backward);

  const cuda::Context& context_;
  std::unique_ptr<cudnn::Library> library_;
  std::map<cudnn::Problem, std::unique_ptr<cudnn::Graph>> graphs_;
};

}  // namespace bert
