// The cuDNN calls that need a GPU: handles, compiling a plan, and running it. Descriptors go to the real library, which
// checks the graph, chooses its engines for the simulated card and sizes their workspace. They are also noted here.
#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "backend/cudnn_graph.h"
#include "cudnn/attention.h"
#include "cudnn/real_library.h"
#include "machine/memory.h"
#include "machine/plants.h"
#include "machine/report.h"
#include "machine/settings.h"
#include "runtime/entry.h"

namespace gpusim {
namespace {

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<int64_t>> attributes;  // each element's bits
  CudnnGraph graph;                                                        // of a plan
  int64_t workspace_bytes = 0;                                             // of a plan

  template <class T = int64_t>
  T get(cudnnBackendAttributeName_t name) const {
    T value{};
    const auto found = attributes.find(name);
    if (found != attributes.end()) std::memcpy(&value, found->second.data(), sizeof(T));  // NOLINT(*-sizeof-expression)
    return value;
  }
};

struct CudnnState {
  std::map<cudnnHandle_t, cudaStream_t> streams;  // of the live handles
  uintptr_t handles_created = 0;
  std::map<cudnnBackendDescriptor_t, Descriptor> descriptors;
  // The frontend finishes a graph's tensors, then the graph, then its plan, before it starts on another.
  CudnnGraph growing, latest;
};

CudnnState& cudnn_state() {
  static auto* const instance = new CudnnState;
  return *instance;
}

// 0 for the types that are not noted.
size_t element_bytes(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_DATA_TYPE) return sizeof(cudnnDataType_t);
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return is_wide ? 8 : 0;
}

void note_tensor(const Descriptor& tensor) {
  auto* const starts = tensor.get<cudnnBackendDescriptor_t>(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC);
  cudnn_state().growing.tensors[tensor.get(CUDNN_ATTR_TENSOR_UNIQUE_ID)] = {
      tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE), tensor.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS),
      tensor.attributes.at(CUDNN_ATTR_TENSOR_STRIDES), tensor.get(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
      starts != nullptr ? cudnn_state().descriptors.at(starts).get(CUDNN_ATTR_TENSOR_UNIQUE_ID) : 0};
}

cudnnStatus_t finalize_plan(Descriptor& plan) {
  plan.graph = cudnn_state().latest;
  return GPUSIM_REAL_CUDNN(cudnnBackendGetAttribute)(
      plan.get<cudnnBackendDescriptor_t>(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
      CUDNN_TYPE_INT64, 1, nullptr, &plan.workspace_bytes);
}

}  // namespace
}  // namespace gpusim

using namespace gpusim;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (driver_status() != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = reinterpret_cast<cudnnHandle_t>(++cudnn_state().handles_created);
  cudnn_state().streams[*handle] = nullptr;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return cudnn_state().streams.erase(handle) != 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  if (!cudnn_state().streams.contains(handle)) return CUDNN_STATUS_BAD_PARAM;
  cudnn_state().streams[handle] = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  if (!cudnn_state().streams.contains(handle)) return CUDNN_STATUS_BAD_PARAM;
  *stream = cudnn_state().streams[handle];
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  const cudnnStatus_t status = GPUSIM_REAL_CUDNN(cudnnBackendCreateDescriptor)(type, descriptor);
  if (status == CUDNN_STATUS_SUCCESS) cudnn_state().descriptors[*descriptor] = {type};
  return status;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* elements) {
  if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;  // ours would mean nothing to the real library
  if (const size_t bytes = element_bytes(type); bytes != 0 && count > 0) {
    std::vector<int64_t>& noted = cudnn_state().descriptors[descriptor].attributes[name];
    noted.assign(count, 0);
    for (int64_t i = 0; i < count; ++i) std::memcpy(&noted[i], static_cast<const char*>(elements) + i * bytes, bytes);
  }
  return GPUSIM_REAL_CUDNN(cudnnBackendSetAttribute)(descriptor, name, type, count, elements);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor& descriptor = cudnn_state().descriptors[handle];
  if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) return finalize_plan(descriptor);
  if (descriptor.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    cudnnBackendDescriptor_t card = cudnn_card();
    const cudnnStatus_t status =
        cudnnBackendSetAttribute(handle, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &card);
    if (status != CUDNN_STATUS_SUCCESS) return status;
  }
  const cudnnStatus_t status = GPUSIM_REAL_CUDNN(cudnnBackendFinalize)(handle);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  if (descriptor.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) note_tensor(descriptor);
  if (descriptor.type == CUDNN_BACKEND_RNG_DESCRIPTOR) {
    cudnn_state().growing.keep_probability = descriptor.get<double>(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY);
  }
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    cudnn_state().latest = std::exchange(cudnn_state().growing, {});
  }
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count, void* elements) {
  if (name != CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    return GPUSIM_REAL_CUDNN(cudnnBackendGetAttribute)(descriptor, name, type, room, count, elements);
  }
  *static_cast<int64_t*>(elements) =
      injected("cudnn-workspace") ? 1 << 30 : cudnn_state().descriptors.at(descriptor).workspace_bytes;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  const std::lock_guard lock(simulator_lock());
  const StreamPtr stream =
      cudnn_state().streams.contains(handle) ? find_stream(cudnn_state().streams[handle]) : nullptr;
  if (!stream) return refuse(CUDNN_STATUS_BAD_PARAM, "cudnnBackendExecute: the handle or its stream is not alive");
  const Descriptor& plan = cudnn_state().descriptors.at(plan_handle);
  const Descriptor& pack = cudnn_state().descriptors.at(pack_handle);
  CudnnCall call{.graph = plan.graph, .device = stream->device};
  const std::vector<int64_t>& ids = pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  for (size_t i = 0; i < ids.size(); ++i) {
    call.pointers[ids[i]] = reinterpret_cast<void*>(pack.attributes.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(i));
  }
  call.scale = *static_cast<const float*>(call.pointers.at(bert::cudnn::kScale));
  const void* workspace = pack.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  enqueue_computation(stream, planted_on("cudnn").seconds, [call, workspace, bytes = plan.workspace_bytes] {
    // A real engine may write all over it.
    if (bytes > 0) Span::checked(workspace, bytes, call.device, "cuDNN's workspace").set_written(false);
    run_cudnn_attention(call);
  });
  return CUDNN_STATUS_SUCCESS;
}
