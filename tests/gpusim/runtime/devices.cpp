// Device queries, versions and the last error. The real libcudart names errors, which it does without a driver.
#include <cstring>
#include <utility>

#include "machine/report.h"
#include "machine/settings.h"
#include "runtime/entry.h"

namespace gpusim {
namespace {

template <class Body>
cudaError_t device_call(int device, Body body) {
  return runtime_call([&] {
    return device >= 0 && static_cast<size_t>(device) < settings().visible_gpus.size() ? body()
                                                                                       : cudaErrorInvalidDevice;
  });
}

cudaDeviceProp properties_of(int device) {
  const Card& card = settings().card;
  const int physical_index = settings().visible_gpus[device];
  cudaDeviceProp p{};
  std::strncpy(p.name, card.name, sizeof(p.name) - 1);
  std::memcpy(p.uuid.bytes, gpu_uuid(physical_index).data(), sizeof(p.uuid.bytes));
  p.pciBusID = 0x10 + physical_index;
  p.major = card.generation / 10;
  p.minor = card.generation % 10;
  p.totalGlobalMem = settings().memory_bytes;
  p.totalConstMem = 64 << 10;
  p.multiProcessorCount = card.multiprocessors;
  p.maxThreadsPerMultiProcessor = card.threads_per_multiprocessor;
  p.maxBlocksPerMultiProcessor = card.generation == 75 ? 16 : 32;
  p.sharedMemPerBlock = kDefaultSharedLimit;
  p.sharedMemPerBlockOptin = card.shared_kib_per_block << 10;
  p.sharedMemPerMultiprocessor = card.shared_kib_per_multiprocessor << 10;
  p.reservedSharedMemPerBlock = card.generation >= 80 ? 1 << 10 : 0;
  p.regsPerBlock = p.regsPerMultiprocessor = 64 << 10;
  p.warpSize = 32;
  p.maxThreadsPerBlock = kMaxBlockThreads;
  std::copy(kMaxBlock.begin(), kMaxBlock.end(), p.maxThreadsDim);
  std::copy(kMaxGrid.begin(), kMaxGrid.end(), p.maxGridSize);
  p.unifiedAddressing = p.canMapHostMemory = p.concurrentKernels = p.streamPrioritiesSupported = 1;
  p.asyncEngineCount = 2;
  return p;
}

size_t attribute_of(const cudaDeviceProp& p, cudaDeviceAttr attribute) {
  const std::pair<cudaDeviceAttr, size_t> known[] = {
      {cudaDevAttrComputeCapabilityMajor, p.major},
      {cudaDevAttrComputeCapabilityMinor, p.minor},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxBlockDimX, p.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, p.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, p.maxThreadsDim[2]},
      {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {cudaDevAttrReservedSharedMemoryPerBlock, p.reservedSharedMemPerBlock},
      {cudaDevAttrMaxRegistersPerBlock, p.regsPerBlock},
      {cudaDevAttrMaxRegistersPerMultiprocessor, p.regsPerMultiprocessor},
      {cudaDevAttrTotalConstantMemory, p.totalConstMem},
      {cudaDevAttrWarpSize, p.warpSize},
      {cudaDevAttrPciDomainId, p.pciDomainID},
      {cudaDevAttrPciBusId, p.pciBusID},
      {cudaDevAttrPciDeviceId, p.pciDeviceID},
      {cudaDevAttrUnifiedAddressing, p.unifiedAddressing},
      {cudaDevAttrCanMapHostMemory, p.canMapHostMemory},
      {cudaDevAttrConcurrentKernels, p.concurrentKernels},
      {cudaDevAttrStreamPrioritiesSupported, p.streamPrioritiesSupported},
      {cudaDevAttrAsyncEngineCount, p.asyncEngineCount},
      {cudaDevAttrComputeMode, cudaComputeModeDefault},
  };
  for (const auto& [name, value] : known) {
    if (name == attribute) return value;
  }
  fail("device attribute {} is not simulated", static_cast<int>(attribute));
}

}  // namespace

cudaError_t driver_status() {
  // A driver serves every runtime of its own major version or older.
  if (settings().driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  return settings().visible_gpus.empty() ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

}  // namespace gpusim

using namespace gpusim;

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error(); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, settings().driver_version); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }

// On failure the count is left alone, as the real runtime leaves it when there is no driver.
cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call([&] { return answer(count, settings().visible_gpus.size()); });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call([&] { return answer(device, current_device()); });
}

cudaError_t cudaSetDevice(int device) {
  if (injected("busy-gpu")) return cudaErrorDevicesUnavailable;
  return device_call(device, [&] { return answer(&current_device(), device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return device_call(device, [&] { return answer(properties, properties_of(device)); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return device_call(device, [&] { return answer(value, attribute_of(properties_of(device), attribute)); });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return device_call(device, [&] {
    if (text == nullptr || length <= 0) return cudaErrorInvalidValue;
    *fmt::format_to_n(text, length - 1, "0000:{:02X}:00.0", properties_of(device).pciBusID).out = '\0';
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call([] {
    wait_for_device(current_device());
    return cudaSuccess;
  });
}
