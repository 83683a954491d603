// The arithmetic of cublasLtMatmul, done when its stream gets to it.
#pragma once

#include "cublaslt/problem.h"

namespace gpusim {

// A value that the host gave, or where to find it on the device.
struct Scalar {
  float value;
  const void* device_pointer;
};

struct Product {
  Problem problem;
  int device;
  Scalar alpha, beta;
  const void *a, *b, *c, *d, *bias, *workspace;
  size_t workspace_bytes;
  size_t workspace_used;
  bool plant_infinity;
};

void run_product(const Product& product);

}  // namespace gpusim
