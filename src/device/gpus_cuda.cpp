#include <fmt/format.h>

#include <cstdlib>

#include "backend/cuda_backend.h"
#include "core/log.h"
#include "core/progress.h"
#include "device/gpus.h"
#include "device/nccl_communicator.h"

namespace bert {
namespace {

std::string cuda_version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

// As nvidia-smi -L prints it.
std::string uuid_text(const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<uint8_t>(uuid.bytes[i]));
  }
  return text;
}

void explain(cudaError_t status, GpuReport& report) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  // Error 35 means no driver as well as an old one; only the driver's version tells them apart.
  if (driver == 0 || status == cudaErrorStubLibrary) {
    report.problem = "no NVIDIA driver is loaded. Run on a GPU node; a container needs --nv or --gpus";
  } else if (status == cudaErrorInsufficientDriver) {
    report.has_unusable_gpu = true;
    report.problem = fmt::format(
        "its driver is too old: it supports CUDA {}, and this build needs {}. Update the "
        "driver, or build with an older toolkit",
        cuda_version_text(driver), cuda_version_text(CUDART_VERSION));
  } else if (visible != nullptr && (status == cudaErrorNoDevice || status == cudaErrorInvalidDevice)) {
    report.has_unusable_gpu = true;
    report.problem = fmt::format("CUDA_VISIBLE_DEVICES is '{}', which hides them all. Unset or correct it", visible);
  } else {
    report.has_unusable_gpu |= status != cudaErrorNoDevice;
    report.problem = fmt::format("{}. Check nvidia-smi, and that the job asked for GPUs", cudaGetErrorString(status));
  }
}

std::unique_ptr<Communicator> connect(const World& world, CudaBackend& backend, const DeviceRequest& request) {
  if (world.size() > 1) return make_nccl_communicator(world, backend, request.reduction);
  try {
    if (request.tries_nccl_alone) return make_nccl_communicator(world, backend, request.reduction);
  } catch (const Error& error) {
    log::warn("a run on one GPU works without NCCL, but one on several would fail here: {}", error.what());
  }
  return make_mpi_communicator(world, request.reduction);
}

}  // namespace

std::string gpu_library_versions() {
  return fmt::format("CUDA: {}, built for sm {}\nNCCL: {}", cuda_version_text(CUDART_VERSION), BERT_CUDA_ARCHITECTURES,
                     nccl_version());
}

void find_gpus(GpuReport& report) {
  int count = 0;  // left unwritten on failure
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (count == 0) explain(status == cudaSuccess ? cudaErrorNoDevice : status, report);
  for (int index = 0; index < count; ++index) {
    const cudaDeviceProp card = properties_of(index);
    report.gpus.push_back({uuid_text(card.uuid), card.name, generation_of(card), narrow<int64_t>(card.totalGlobalMem)});
  }
}

std::unique_ptr<Backend> open_lone_gpu(int index, Precision precision) {
  return std::make_unique<CudaBackend>(index, precision, DeviceRequest().timeout_seconds);
}

Device open_gpu(const World& world, const GpuChoice& choice, const DeviceRequest& request,
                const AttentionShape& attention) {
  constexpr double kWatchdogsLead = 10;  // it can name the rank at fault, so it gets the first word
  std::unique_ptr<CudaBackend> backend;
  std::string cudnn;
  world.together([&] {
    try {
      backend = std::make_unique<CudaBackend>(choice.index_by_rank[world.rank()], choice.precision,
                                              request.timeout_seconds + kWatchdogsLead, choice.memory_bytes);
      if (request.cudnn_attention) {
        progress::enter("comparing cuDNN's attention with ours");
        cudnn = backend->use_cudnn_attention(attention);
      }
    } catch (const Error& error) {
      throw Error(error.status(), fmt::format("on {}, {}", world.host(), error.what()));
    }
  });
  if (request.cudnn_attention) log::info("attention: {}, which agrees with our kernel on a probe batch", cudnn);
  progress::enter("connecting the GPUs");
  std::unique_ptr<Communicator> communicator = connect(world, *backend, request);
  return {.backend = std::move(backend),
          .communicator = std::move(communicator),
          .draws_own_masks = request.cudnn_attention,
          .wire = request.reduction};
}

}  // namespace bert
