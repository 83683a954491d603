#include "cudnn/real_library.h"

#include <dlfcn.h>

#include <string>

#include "machine/report.h"
#include "machine/settings.h"

namespace gpusim {
namespace {

void* open_library() {
  // With no libcuda at all, the heuristics reject every engine. The toolkit's stub has the driver's name.
  if (dlopen(GPUSIM_DRIVER_STUB, RTLD_NOW) == nullptr) fail("cuDNN needs the driver's stub: {}", dlerror());
  void* library = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) fail("the program calls cuDNN, but has not loaded libcudnn.so.9");
  return library;
}

// NVIDIA publishes no schema for this. The clocks and the cache's size are rough.
std::string card_as_json() {
  const Card& card = settings().card;
  return fmt::format(
      R"({{"deviceVer": {}, "deviceName": "{}", "multiProcessorCount": {}, "maxThreadsPerSM": {}, )"
      R"("maxSharedMemoryPerBlock": {}, "maxSharedMemoryPerBlockOptin": {}, "totalGlobalMem": {}, "driverVer": {}, )"
      R"("reservedSharedMemoryPerBlock": 1024, "warpSize": 32, "maxRegistersPerSM": 65536, "regsPerBlock": 65536, )"
      R"("maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64], )"
      R"("maxGridSize": [2147483647, 65535, 65535], "smClockRateKHz": 1410000, "memClockRateKHz": 1215000, )"
      R"("l2CacheSize": 41943040, "supportCoopLaunch": 1, "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0}})",
      card.generation * 10, card.name, card.multiprocessors, card.threads_per_multiprocessor, kDefaultSharedLimit,
      card.shared_kib_per_block << 10, settings().memory_bytes, settings().driver_version);
}

cudnnBackendDescriptor_t describe_card() {
  const std::string json = card_as_json();
  cudnnBackendDescriptor_t card = nullptr;
  const bool accepted =
      GPUSIM_REAL_CUDNN(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card) ==
          CUDNN_STATUS_SUCCESS &&
      GPUSIM_REAL_CUDNN(cudnnBackendSetAttribute)(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                                  std::ssize(json), json.data()) == CUDNN_STATUS_SUCCESS &&
      GPUSIM_REAL_CUDNN(cudnnBackendFinalize)(card) == CUDNN_STATUS_SUCCESS;
  if (!accepted) fail("this cuDNN does not accept the card's description: {}", json);
  return card;
}

}  // namespace

void* real_cudnn_symbol(const char* name) {
  static void* const library = open_library();
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail("cuDNN has no {}", name);
  return symbol;
}

cudnnBackendDescriptor_t cudnn_card() {
  static auto* const card = describe_card();
  return card;
}

}  // namespace gpusim
