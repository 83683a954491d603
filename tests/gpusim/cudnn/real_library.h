// The real cuDNN, which judges graphs and picks their engines without a GPU.
#pragma once

#include <cudnn.h>

namespace gpusim {

void* real_cudnn_symbol(const char* name);

#define GPUSIM_REAL_CUDNN(function) reinterpret_cast<decltype(&(function))>(gpusim::real_cudnn_symbol(#function))

// The simulated card, as heuristics take it in place of a handle.
cudnnBackendDescriptor_t cudnn_card();

}  // namespace gpusim
