// Attention computed on the host, as the descriptors that were given to cuDNN lay it out.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <map>
#include <vector>

namespace gpusim {

struct CudnnTensor {
  cudnnDataType_t type;
  std::vector<int64_t> sizes, strides;
  int64_t alignment;
  int64_t starts_id;  // of its ragged offsets; 0 if it has none
};

struct CudnnGraph {
  std::map<int64_t, CudnnTensor> tensors;  // by id
  double keep_probability = 1;
};

struct CudnnCall {
  CudnnGraph graph;
  std::map<int64_t, void*> pointers;  // by id
  float scale;
  int device;
};

void run_cudnn_attention(const CudnnCall& call);

}  // namespace gpusim
