#include "backend/op_limits.h"

#include <algorithm>
#include <string_view>

#include "core/errors.h"
#include "kernels/limits.h"

namespace bert {
namespace {

// From the support matrix of cuDNN's attention, for its backward pass. A version may take less, which the probe finds.
constexpr int kFirstCudnnGeneration = 80;
constexpr int64_t kCudnnHeadMultiple = 8;
int64_t max_cudnn_head_size(int generation) { return generation >= 90 ? 256 : 128; }

// Attention's grid may have half as many blocks again as packed tiles would, and a relay's few more.
constexpr int64_t kMaxAttentionTiles = (cuda::kMaxBlocksX + 1) / 2;
constexpr const char* kShrinkMicroBatch = "Lower micro_batch_size or micro_batch_tokens";

// One overload for each op, so that a new op does not compile until its limits have been stated.
class OpLimits {
 public:
  explicit OpLimits(const DeviceTraits& traits) : traits_(traits) {}

  void operator()(const Embed& op) const {
    check_rows(op.output.value);
    check_table("vocab_size", op.word_table);
    check_table("max_position_embeddings", op.position_table);
    check_table("type_vocab_size", op.type_table);
    check_gpu_width("hidden_size (or embedding_size, if the model has one)", op.output.value.cols, cuda::kMaxHidden);
  }

  void operator()(const Linear& op) const {
    check_rows(op.input.value);
    check_gpu_width("a dense layer's width (hidden_size, intermediate_size or vocab_size)",
                    std::max(op.weight.working.rows, op.weight.working.cols), cuda::kMaxDenseWidth);
  }

  void operator()(const Attention& op) const {
    check_rows(op.output.value);
    const int64_t hidden = op.output.value.cols;
    if (op.heads < 1 || hidden % op.heads != 0) {
      reject("hidden_size is {}, and num_attention_heads is {}, which does not divide it. Change one of them", hidden,
             op.heads);
    }
    if (op.rotation.present() && hidden / op.heads % 2 != 0) {
      reject(
          "hidden_size is {} and num_attention_heads is {}, so each head has {} channels, and rotary positions need an "
          "even number. Change one of them",
          hidden, op.heads, hidden / op.heads);
    }
    if (!is_gpu()) return;
    if (traits_.uses_cudnn) check_cudnn(op);
    if (const int most = cuda::PortableAttention::max_head_size(traits_.max_shared_bytes); hidden / op.heads > most) {
      reject(
          "hidden_size is {} and num_attention_heads is {}, so each head has {} channels, and on this GPU the kernels "
          "take up to {}. Raise num_attention_heads, or pass device=cpu",
          hidden, op.heads, hidden / op.heads, most);
    }
    // No attention kernel has a smaller tile than one warp of the portable one. A sequence may end in a part of one.
    const int64_t sequences = op.offsets.rows - 1;
    const int64_t tiles = (op.output.value.rows / cuda::PortableAttention::kOwnRows + sequences) * op.heads;
    if (tiles > kMaxAttentionTiles) {
      reject(
          "a micro-batch has {} tokens in {} sequences, which with {} heads make {} tiles, and the GPU's attention "
          "takes up to {}. {}",
          op.output.value.rows, sequences, op.heads, tiles, kMaxAttentionTiles, kShrinkMicroBatch);
    }
  }

  void operator()(const AddNorm& op) const {
    check_rows(op.input.value);
    check_gpu_width("hidden_size", op.input.value.cols, cuda::kMaxHidden);
  }

  void operator()(const ResidualNorm& op) const {
    check_rows(op.output.value);
    check_gpu_width("hidden_size", op.output.value.cols, cuda::kMaxHidden);
  }

  void operator()(const Gate& op) const { check_rows(op.input.value); }
  void operator()(const MeanRows& op) const { check_rows(op.input.value); }

  void operator()(const GatherRows& op) const {
    check_rows(op.input.value);
    check_rows(op.output.value);
  }

  void operator()(const Classify& op) const {
    check_gpu_width("the number of classes (vocab_size, or a task's labels)", op.class_count(), cuda::kMaxDenseWidth);
    (*this)(op.projection());
  }

  void operator()(const Drop& op) const { check_rows(op.input.value); }
  void operator()(const SpanLoss& op) const { check_rows(op.scores.value); }
  void operator()(const SquaredError& op) const { check_rows(op.scores.value); }
  void operator()(const SigmoidLoss& op) const { check_rows(op.scores.value); }

 private:
  bool is_gpu() const { return traits_.generation > 0; }

  static void check_rows(const Tensor& tensor) {
    if (tensor.rows <= kMaxRows) return;
    reject("a micro-batch has {} tokens, and the kernels take up to {}. {}", tensor.rows, kMaxRows, kShrinkMicroBatch);
  }

  static void check_table(std::string_view key, const Parameter& table) {
    if (table.master.rows <= kMaxRows) return;
    reject("{} is {}, and the kernels take up to {}. Lower it", key, table.master.rows, kMaxRows);
  }

  void check_gpu_width(std::string_view key, int64_t width, int64_t most) const {
    if (!is_gpu() || width <= most) return;
    reject("{} is {}, and the GPU kernels take up to {}. Lower it, or pass device=cpu", key, width, most);
  }

  void check_cudnn(const Attention& op) const {
    if (traits_.generation < kFirstCudnnGeneration) {
      reject("attention is cudnn, which needs sm_{} or later, and this GPU is sm_{}. Pass attention=fused",
             kFirstCudnnGeneration, traits_.generation);
    }
    require_cudnn_can_serve({.has_window = op.has_window(), .is_rotated = op.rotation.present()}, traits_);
    const int64_t hidden = op.output.value.cols;
    const int64_t head_size = hidden / op.heads;
    if (const int64_t most = max_cudnn_head_size(traits_.generation);
        head_size % kCudnnHeadMultiple != 0 || head_size > most) {
      reject(
          "hidden_size is {} and num_attention_heads is {}, so each head has {} channels, and on this GPU cuDNN takes "
          "multiples of {} up to {}. Pass attention=fused",
          hidden, op.heads, head_size, kCudnnHeadMultiple, most);
    }
    // The kernel that stages cuDNN's statistics has the heads along its grid's y.
    if (op.heads > cuda::kMaxBlocksY) {
      reject("num_attention_heads is {}, and with cuDNN the GPU kernels take up to {}. Pass attention=fused", op.heads,
             cuda::kMaxBlocksY);
    }
  }

  const DeviceTraits& traits_;
};

}  // namespace

void validate(const Op& op, const DeviceTraits& traits) { std::visit(OpLimits(traits), op); }

void require_cudnn_can_serve(const AttentionShape& shape, const DeviceTraits& traits) {
  if (shape.is_rotated || shape.has_window) {
    reject("attention is cudnn, and this model has {}, which only our own kernels serve. Pass attention=fused",
           shape.is_rotated ? "rotary positions" : "a sliding window");
  }
  if (size_of(traits.dtype) == 2) return;
  reject("attention is cudnn, which runs in 16 bits only. Pass precision=bf16, precision=fp16 or attention=fused");
}

}  // namespace bert
