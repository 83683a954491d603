#include "backend/cudnn_attention.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "backend/arena.h"
#include "core/errors.h"
#include "core/folders.h"

namespace bert {
namespace {

// Sizes are rounded up to these, so that a run needs few graphs.
constexpr int64_t kSequenceMultiple = 16;
constexpr int64_t kLengthMultiple = 128;

// cuDNN's messages can run to many lines.
std::string one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return text.substr(0, text.find_last_not_of(" .") + 1);
}

constexpr const char* kCudnnModule = "libbert_cudnn.so";

std::unique_ptr<cudnn::Library> open_library(cudaStream_t stream) {
  const std::filesystem::path path = module_path(kCudnnModule);
  if (!std::filesystem::exists(path)) {
    reject(
        "attention is cudnn, which this build does not have: {} is missing. Build with scripts/build.sh "
        "-DBERT_CUDNN=ON, or pass attention=fused",
        path.string());
  }
  void* module = dlopen(path.c_str(), RTLD_NOW);  // never closed: cuDNN is not made to be unloaded
  void* entry = module != nullptr ? dlsym(module, "bert_open_cudnn") : nullptr;
  if (entry == nullptr) {
    reject("cuDNN could not be loaded ({}). Add its folder to LD_LIBRARY_PATH, or pass attention=fused", dlerror());
  }
  try {
    return std::unique_ptr<cudnn::Library>(reinterpret_cast<decltype(&bert_open_cudnn)>(entry)(stream));
  } catch (const std::exception& error) {
    reject("cuDNN could not start ({}). Pass attention=fused", one_line(error.what()));
  }
}

cudnn::Problem rounded_problem(int64_t sequences, int64_t length, int64_t heads, int64_t hidden) {
  return {.sequences = round_up(sequences, kSequenceMultiple),
          .length = round_up(length, kLengthMultiple),
          .heads = heads,
          .head_size = hidden / heads};
}

// Memory is planned before any graph exists. Backward sums up to two gradients in fp32, with a few values more for
// each query; the rest is for cuDNN's own tables.
int64_t workspace_allowance(const cudnn::Problem& p) {
  constexpr int64_t kFixedBytes = 1 << 20;
  constexpr int64_t kBytesPerSequence = 4 << 10;
  return kFixedBytes +
         p.sequences * (kBytesPerSequence + p.length * p.heads * (2 * p.head_size + 4) * size_of(DType::f32));
}

// How the scratch space is shared out.
struct Room {
  Room(const cudnn::Problem& p, void* scratch) {
    const auto take = [&](DType dtype, int64_t rows, int64_t cols) {
      const Tensor tensor{Tensor{scratch, DType::u8}.view(bytes, 0, 0).data, dtype, rows, cols};
      bytes += round_up(tensor.bytes(), Arena::kAlignment);
      return tensor;
    };
    staging = {.lengths = take(DType::i32, p.sequences, 1),
               .qkv_starts = take(DType::u64, p.sequences + 1, 1),
               .output_starts = take(DType::u64, p.sequences + 1, 1),
               .seed = take(DType::u64, 1, 1),
               .counter = take(DType::u64, 1, 1),
               .statistics = take(DType::f32, p.sequences * p.heads, p.length)};
    workspace = take(DType::u8, workspace_allowance(p), 1);
  }

  static int64_t bytes_for(const cudnn::Problem& problem) { return Room(problem, nullptr).bytes; }

  cuda::CudnnStaging staging;
  Tensor workspace;
  int64_t bytes = 0;
};

cudnn::Pointers pointers_of(const Attention& op, const cuda::CudnnStaging& staging, float& scale) {
  cudnn::Pointers pointers{};
  for (const int part : {0, 1, 2}) {
    pointers[cudnn::kQuery + part] = op.qkv.value.view(part * op.output.value.cols, 0, 0).data;
    pointers[cudnn::kQueryGrad + part] = op.qkv.grad.view(part * op.output.value.cols, 0, 0).data;
  }
  pointers[cudnn::kOutput] = op.output.value.data;
  pointers[cudnn::kOutputGrad] = op.output.grad.data;
  pointers[cudnn::kStatistics] = staging.statistics.data;
  pointers[cudnn::kQueryLengths] = pointers[cudnn::kKeyLengths] = staging.lengths.data;
  pointers[cudnn::kQkvStarts] = staging.qkv_starts.data;
  pointers[cudnn::kOutputStarts] = staging.output_starts.data;
  pointers[cudnn::kDropoutSeed] = staging.seed.data;
  pointers[cudnn::kDropoutCounter] = staging.counter.data;
  pointers[cudnn::kScale] = &scale;
  return pointers;
}

}  // namespace

CudnnAttention::CudnnAttention(const cuda::Context& context)
    : context_(context), library_(open_library(context.stream)) {}

bool CudnnAttention::is_built() { return std::filesystem::exists(module_path(kCudnnModule)); }

std::string CudnnAttention::name() const {
  const int64_t version = library_->version();
  return fmt::format("cuDNN {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

int64_t CudnnAttention::scratch_bytes(const ScratchShape& shape) {
  return Room::bytes_for(rounded_problem(shape.rows / shape.length, shape.length, shape.heads, shape.hidden));
}

void CudnnAttention::forward(const Attention& op) { run(op, false); }
void CudnnAttention::backward(const Attention& op) {
  run(op, true);
  cuda::backward(LinearTail{op.qkv_bias_grad}, op.qkv.grad, context_);
}

cudnn::Graph& CudnnAttention::graph_for(const cudnn::Problem& problem) {
  std::unique_ptr<cudnn::Graph>& graph = graphs_[problem];
  if (graph) return *graph;
  try {
    std::unique_ptr<cudnn::Graph> built = library_->build(problem);
    if (built->workspace_bytes() > workspace_allowance(problem)) {
      fail("it wants {} bytes of working space, and {} were planned", built->workspace_bytes(),
           workspace_allowance(problem));
    }
    graph = std::move(built);
  } catch (const std::exception& error) {
    reject(
        "{} does not support attention's {} pass on this GPU, for {} packed sequences of {} tokens and {} heads of {} "
        "channels ({}). Pass attention=fused",
        name(), problem.is_backward ? "backward" : "forward", problem.sequences, problem.length, problem.heads,
        problem.head_size, one_line(error.what()));
  }
  return *graph;
}

void CudnnAttention::run(const Attention& op, bool is_backward) {
  const Tensor& result = is_backward ? op.qkv.grad : op.output.value;
  if (op.real_rows == 0) return cuda::zero(result, context_);
  cudnn::Problem problem = rounded_problem(op.offsets.rows - 1, op.max_length, op.heads, op.output.value.cols);
  problem.is_backward = is_backward;
  problem.dtype = result.dtype;
  problem.dropout = static_cast<float>(op.dropout.threshold) / 65536;
  cudnn::Graph& graph = graph_for(problem);

  const Room room(problem, context_.take(Room::bytes_for(problem)));
  cuda::describe_batch(op, room.staging, context_);
  if (is_backward) cuda::pad_statistics(op, room.staging, context_);
  float scale = 1 / std::sqrt(static_cast<float>(problem.head_size));
  try {
    graph.run(pointers_of(op, room.staging, scale), room.workspace.data);
  } catch (const std::exception& error) {
    fail("{} could not run attention ({}). Pass attention=fused", name(), one_line(error.what()));
  }
  if (!is_backward) cuda::pack_statistics(op, room.staging, context_);
  // Afterwards, since cuDNN promises nothing about rows outside the sequences.
  cuda::zero(result.row_range(op.real_rows, result.rows - op.real_rows), context_);
}

}  // namespace bert
