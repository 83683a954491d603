// Prints what the runtime says about the GPUs, for the tests of `run`.
#include <cuda_runtime.h>

#include <cstdio>

int main() {
  int count = 0;
  int driver = -1;
  cudaDriverGetVersion(&driver);
  std::printf("driver %d %s", driver, cudaGetErrorName(cudaGetDeviceCount(&count)));
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp p{};
    char bus[16] = "";
    cudaGetDeviceProperties(&p, device);
    cudaDeviceGetPCIBusId(bus, sizeof(bus), device);
    std::printf("; sm_%d%d %zuM %s GPU-%02hhx%02hhx", p.major, p.minor, p.totalGlobalMem >> 20, bus, p.uuid.bytes[0],
                p.uuid.bytes[1]);
  }
  std::printf("\n");
}
