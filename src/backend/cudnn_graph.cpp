// Attention on packed sequences as cuDNN graphs. cudnn-frontend is slow to compile, so no other file includes it.
#include "backend/cudnn_graph.h"

#include <cudnn_frontend.h>

#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernels/cuda/runtime.h"

namespace bert::cudnn {
namespace {

namespace fe = cudnn_frontend;
using Attributes = fe::graph::Tensor_attributes;
using Node = std::shared_ptr<Attributes>;

void check(fe::error_t status) {
  if (status.is_bad()) throw std::runtime_error(status.get_message());
}

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw std::runtime_error(cudnnGetErrorString(status));
}

fe::DataType_t frontend_type(DType dtype) {
  switch (dtype) {
    case DType::f16:
      return fe::DataType_t::HALF;
    case DType::bf16:
      return fe::DataType_t::BFLOAT16;
    case DType::f32:
    case DType::f64:
    case DType::i32:
    case DType::u64:
    case DType::u8:
      break;
  }
  throw std::runtime_error("attention takes fp16 and bf16 only");
}

class AttentionGraph final : public Graph {
 public:
  AttentionGraph(cudnnHandle_t handle, const Problem& problem) : handle_(handle), problem_(problem) {
    graph_.set_io_data_type(frontend_type(problem.dtype))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    qkv_starts_ = list(kQkvStarts, problem.sequences + 1, fe::DataType_t::INT64);
    output_starts_ = list(kOutputStarts, problem.sequences + 1, fe::DataType_t::INT64);
    if (problem.is_backward) {
      add_backward();
    } else {
      add_forward();
    }
    check(graph_.validate());
    check(graph_.build_operation_graph(handle));
    check(graph_.create_execution_plans({fe::HeurMode_t::A}));
    check(graph_.check_support());
    check(graph_.build_plans());
    check(graph_.get_workspace_size(workspace_bytes_));
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pointers& pointers, void* workspace) override {
    for (auto& [slot, pointer] : bound_) pointer = pointers.at(slot);
    check(graph_.execute(handle_, bound_, workspace));
  }

 private:
  Node bind(const Node& node, Slot slot) {
    node->set_uid(slot).set_name("slot " + std::to_string(slot));
    bound_[slot] = nullptr;
    return node;
  }
  Node input() { return graph_.tensor(Attributes()); }
  static Node output(const Node& node) {
    node->set_output(true);
    return node;
  }

  Node list(Slot slot, int64_t count, fe::DataType_t type) {
    const Node node = input();
    node->set_dim({count, 1, 1, 1}).set_stride({1, 1, 1, 1}).set_data_type(type);
    return bind(node, slot);
  }

  // The starts say where each sequence lies, in place of the first stride.
  Node packed(const Node& node, Slot slot) {
    const Problem& p = problem_;
    const bool is_in_qkv = slot != kOutput && slot != kOutputGrad;
    const int64_t row = (is_in_qkv ? 3 : 1) * p.heads * p.head_size;
    node->set_dim({p.sequences, p.heads, p.length, p.head_size})
        .set_stride({p.length * row, p.head_size, row, 1})
        .set_ragged_offset(is_in_qkv ? qkv_starts_ : output_starts_);
    return bind(node, slot);
  }

  Node statistics(const Node& node) {
    const Problem& p = problem_;
    node->set_dim({p.sequences, p.heads, p.length, 1})
        .set_stride({p.heads * p.length, p.length, 1, 1})
        .set_data_type(fe::DataType_t::FLOAT);
    return bind(node, kStatistics);
  }

  template <class Options>
  Options common_options() {
    const Node scale = list(kScale, 1, fe::DataType_t::FLOAT);
    scale->set_is_pass_by_value(true);
    Options options;
    options.set_attn_scale(scale)
        .set_padding_mask(true)
        .set_seq_len_q(list(kQueryLengths, problem_.sequences, fe::DataType_t::INT32))
        .set_seq_len_kv(list(kKeyLengths, problem_.sequences, fe::DataType_t::INT32));
    if (problem_.dropout > 0) {
      options.set_dropout(problem_.dropout, list(kDropoutSeed, 1, fe::DataType_t::INT64),
                          list(kDropoutCounter, 1, fe::DataType_t::INT64));
    }
    return options;
  }

  void add_forward() {
    auto options = common_options<fe::graph::SDPA_attributes>();
    // Left to itself, the frontend picks a form by cuDNN's version. This is the one that the tests check.
    options.set_generate_stats(true).set_implementation(fe::AttentionImplementation_t::COMPOSITE);
    const auto [attended, sums] =
        graph_.sdpa(packed(input(), kQuery), packed(input(), kKey), packed(input(), kValue), options);
    packed(output(attended), kOutput);
    statistics(output(sums));
  }

  void add_backward() {
    const auto [query_grad, key_grad, value_grad] = graph_.sdpa_backward(
        packed(input(), kQuery), packed(input(), kKey), packed(input(), kValue), packed(input(), kOutput),
        packed(input(), kOutputGrad), statistics(input()), common_options<fe::graph::SDPA_backward_attributes>());
    packed(output(query_grad), kQueryGrad);
    packed(output(key_grad), kKeyGrad);
    packed(output(value_grad), kValueGrad);
  }

  cudnnHandle_t handle_;
  Problem problem_;
  fe::graph::Graph graph_;
  Node qkv_starts_, output_starts_;
  std::unordered_map<int64_t, void*> bound_;
  int64_t workspace_bytes_ = 0;
};

class OpenLibrary final : public Library {
 public:
  explicit OpenLibrary(cudaStream_t stream) {
    cudnnHandle_t created = nullptr;
    check(cudnnCreate(&created));
    handle_.reset(created);
    check(cudnnSetStream(created, stream));
  }

  int64_t version() const override { return static_cast<int64_t>(cudnnGetVersion()); }
  std::unique_ptr<Graph> build(const Problem& problem) override {
    return std::make_unique<AttentionGraph>(handle_.get(), problem);
  }

 private:
  cuda::Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace
}  // namespace bert::cudnn

bert::cudnn::Library* bert_open_cudnn(cudaStream_t stream) { return new bert::cudnn::OpenLibrary(stream); }
