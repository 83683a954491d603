// Lets one function be compiled for both the host and the GPU.
#pragma once

// Marks what CUDA kernels share with host code. Headers that use it must stay C++17.
#ifdef __CUDACC__
#define BERT_HOST_DEVICE __host__ __device__
#else
#define BERT_HOST_DEVICE
#endif
