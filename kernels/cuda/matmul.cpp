// Chooses how each product runs, remembers the choice, and falls back when cuBLASLt refuses.
#include "kernels/cuda/matmul.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "kernels/cuda/cublaslt.h"
#include "kernels/cuda/second_stream.h"

namespace bert::cuda {
namespace {

constexpr int64_t kPlainWorkspaceBytes = 32 << 20;  // what NVIDIA recommends from Hopper on
constexpr int64_t kTunedWorkspaceBytes = 128 << 20;
constexpr int kPlainAlgorithms = 4;
constexpr int kTunedAlgorithms = 16;

// What is known of one problem. The library is asked for each part when that is first needed.
struct Plan {
  Problem problem;
  std::optional<std::vector<Algorithm>> plain;  // less those that were refused at a launch
  std::optional<std::vector<Algorithm>> for_tactics;
  std::map<std::pair<int64_t, int>, std::optional<Algorithm>> by_tactic;  // by its usual rows and its place in the list
};

class Workspace {
 public:
  void grow_to(int64_t bytes) {
    if (bytes <= bytes_) return;
    memory_ = allocate(bytes);
    bytes_ = bytes;
  }
  void* get() const { return memory_.get(); }

 private:
  DeviceMemory memory_;
  int64_t bytes_ = 0;
};

// Tuning checks a tactic on dense tensors that are fully aligned, so it serves no others.
const ProductTactic* find_tactic(const Product& product, const Tactics& tactics) {
  const bool is_dense = product.b.leading == product.b.rows && product.d.leading == product.d.rows;
  if (!is_dense || !Problem::is_fully_aligned(product)) return nullptr;
  const auto found = std::find_if(tactics.products.begin(), tactics.products.end(), [&](const ProductTactic& tactic) {
    return tactic.shape == product.shape && tactic.rows.least <= product.token_rows() &&
           product.token_rows() <= tactic.rows.most;
  });
  return found != tactics.products.end() ? &*found : nullptr;
}

}  // namespace

class Matmul::Library {
 public:
  Library(bool use_tf32, Listener listener) : use_tf32_(use_tf32), listener_(std::move(listener)) { prepare_for({}); }

  void prepare_for(const Tactics& tactics) {
    const int64_t bytes = tactics.products.empty() ? kPlainWorkspaceBytes : kTunedWorkspaceBytes;
    first_workspace_.grow_to(bytes);
    if (tactics.second_stream) second_workspace_.grow_to(bytes);
  }

  const std::vector<Algorithm>& algorithms_for_tactics(const Product& product) {
    Plan& plan = plan_for(product);
    if (!plan.for_tactics) plan.for_tactics = plan.problem.find_algorithms(kTunedAlgorithms, kTunedWorkspaceBytes);
    return *plan.for_tactics;
  }

  bool try_tactic(const Product& product, const Context& context, cudaStream_t stream) {
    const ProductTactic* tactic = find_tactic(product, context.tactics);
    if (tactic == nullptr) return false;
    Plan& plan = plan_for(product);
    const auto [entry, is_new] = plan.by_tactic.try_emplace({tactic->rows.usual, tactic->algorithm});
    std::optional<Algorithm>& algorithm = entry->second;
    if (is_new) {
      const std::vector<Algorithm>& listed = algorithms_for_tactics(product.with_token_rows(tactic->rows.usual));
      const auto place = static_cast<size_t>(tactic->algorithm);
      if (place < listed.size() && plan.problem.accepts(listed[place], kTunedWorkspaceBytes)) algorithm = listed[place];
    }
    if (algorithm &&
        plan.problem.try_run(product, *algorithm, {stream, workspace_for(stream, context), kTunedWorkspaceBytes}))
      return true;
    algorithm.reset();
    listener_(Refusal::of_tactic, product.shape);
    return false;
  }

  bool run(Product product, const Context& context, cudaStream_t stream) {
    if (try_tactic(product, context, stream) || try_plain(product, context, stream)) return true;
    const bool has_bias = std::exchange(product.bias, nullptr) != nullptr;
    if (has_bias && try_plain(product, context, stream)) {
      listener_(Refusal::of_bias, product.shape);
      return false;
    }
    listener_(Refusal::of_product, product.shape);
    multiply_portably(product, stream);
    return !has_bias;
  }

 private:
  Plan& plan_for(const Product& product) {
    const Problem::Key key = Problem::key_of(product);
    auto found = plans_.find(key);
    if (found == plans_.end()) found = plans_.emplace(key, Plan{{handle_.get(), product, use_tf32_}}).first;
    return found->second;
  }

  void* workspace_for(cudaStream_t stream, const Context& context) const {
    return (stream == context.stream ? first_workspace_ : second_workspace_).get();
  }

  bool try_plain(const Product& product, const Context& context, cudaStream_t stream) {
    Plan& plan = plan_for(product);
    if (!plan.plain) plan.plain = plan.problem.find_algorithms(kPlainAlgorithms, kPlainWorkspaceBytes);
    for (std::vector<Algorithm>& left = *plan.plain; !left.empty(); left.erase(left.begin())) {
      if (plan.problem.try_run(product, left.front(), {stream, workspace_for(stream, context), kPlainWorkspaceBytes}))
        return true;
      listener_(Refusal::of_algorithm, product.shape);
    }
    return false;
  }

  bool use_tf32_;
  Listener listener_;
  CublasHandle handle_ = open_cublas();
  Workspace first_workspace_, second_workspace_;
  std::map<Problem::Key, Plan> plans_;
};

int64_t Matmul::library_version() { return static_cast<int64_t>(cublasLtGetVersion()); }

Matmul::Matmul(bool use_tf32, Listener listener) : library_(std::make_unique<Library>(use_tf32, std::move(listener))) {}
Matmul::~Matmul() = default;

void Matmul::prepare_for(const Tactics& tactics) { library_->prepare_for(tactics); }

std::vector<std::string> Matmul::list_algorithms(const Product& product) {
  const std::vector<Algorithm>& algorithms = library_->algorithms_for_tactics(product);
  std::vector<std::string> descriptions(algorithms.size());
  std::transform(algorithms.begin(), algorithms.end(), descriptions.begin(), describe);
  return descriptions;
}

bool Matmul::try_fused(const Product& product, const Context& context) {
  return library_->try_tactic(product, context, context.stream);
}

bool Matmul::run(const Product& product, const Context& context) {
  if (product.token_rows() == 0) return true;
  if (product.shape.kind != ProductKind::weight_grad || !context.tactics.second_stream) {
    return library_->run(product, context, context.stream);
  }
  context.second_stream->run(product, [&](cudaStream_t stream) { library_->run(product, context, stream); });
  return true;
}

}  // namespace bert::cuda
