// The CUDA back end as a Tunable, and what it says when cuBLASLt refuses something.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "backend/cuda_backend.h"
#include "core/log.h"
#include "kernels/cuda/cublaslt_faults.h"
#include "kernels/cuda/trials.h"

namespace bert {
namespace {

using Refusal = cuda::Matmul::Refusal;

std::pair<const char*, const char*> refused_and_remedy(Refusal refusal) {
  switch (refusal) {
    case Refusal::of_tactic:
      return {"the tuned algorithm", "The plain one takes over"};
    case Refusal::of_algorithm:
      return {"its own first algorithm", "Its next one takes over"};
    case Refusal::of_bias:
      return {"to add the bias", "A kernel of ours adds it"};
    case Refusal::of_product:
      return {"every algorithm",
              "A far slower kernel of ours takes over; another precision or a newer CUDA may avoid that"};
  }
  __builtin_unreachable();
}

}  // namespace

void CudaBackend::hear_of(Refusal refusal, const ProductShape& shape) {
  if (refusal == Refusal::of_tactic && is_trial_refused_.has_value()) {
    is_trial_refused_ = true;
  } else if (warned_of_.insert(refusal).second) {
    const auto [refused, remedy] = refused_and_remedy(refusal);
    log::warn("cuBLASLt refused {} for a dense layer from {} to {} channels, and may do so for others. {}", refused,
              shape.inputs, shape.outputs, remedy);
  }
}

// A slice of a card has the card's name and fewer multiprocessors.
std::string CudaBackend::card() const {
  return fmt::format("{}, sm_{}, {} multiprocessors", properties_.name, generation_of(properties_),
                     properties_.multiProcessorCount);
}

std::string CudaBackend::libraries() const {
  int runtime = 0;
  cuda::check(cudaRuntimeGetVersion(&runtime), "give its version");
  const int64_t cublas = cuda::Matmul::library_version();
  return fmt::format("CUDA {}.{}, cuBLASLt {}.{}.{}", runtime / 1000, runtime % 1000 / 10, cublas / 10000,
                     cublas / 100 % 100, cublas % 100);
}

void CudaBackend::use_tactics(const Tactics& tactics) {
  is_trial_refused_.reset();  // a trial may have thrown
  synchronize();
  matmul_.prepare_for(tactics);
  context_.tactics = tactics;
}

bool CudaBackend::has_second_stream() const {
  return cuda::can_overlap_products(generation_of(properties_), cuda::Matmul::library_version());
}

bool CudaBackend::has_cudnn() const {
  return traits_.dtype != DType::f32 && context_.code_generation >= 80 && CudnnAttention::is_built();
}

bool CudaBackend::switch_to_cudnn(bool on) {
  if (on && !cudnn_) cudnn_ = std::make_unique<CudnnAttention>(context_);
  return std::exchange(traits_.uses_cudnn, on);
}

bool CudaBackend::try_product(ProductKind kind, const Linear& op) {
  is_trial_refused_ = false;
  cuda::multiply(kind, op, joined());
  return !*std::exchange(is_trial_refused_, std::nullopt);
}

void CudaBackend::fill_random(const Tensor& tensor, uint64_t key, float deviation) {
  cuda::fill_random(tensor, key, deviation, joined());
}

Difference CudaBackend::compare(const Tensor& got, const Tensor& wanted, double scale) {
  const Tensor on_device = cuda::compare(got, wanted, static_cast<float>(scale), joined());
  std::vector<cuda::Comparison> parts(on_device.rows);
  download(parts.data(), on_device);
  cuda::Comparison all{};
  for (const cuda::Comparison& part : parts) {
    all = {all.squared_difference + part.squared_difference, all.squared_wanted + part.squared_wanted,
           std::max(all.largest_difference, part.largest_difference), std::max(all.largest_wanted, part.largest_wanted),
           all.unequal_words + part.unequal_words};
  }
  Difference difference{.has_same_bits = all.unequal_words == 0};
  if (!std::isfinite(all.squared_difference)) {
    difference.error = INFINITY;
  } else if (all.largest_difference > 0) {
    difference.error = std::max<double>(std::sqrt(all.squared_difference / all.squared_wanted),
                                        all.largest_difference / all.largest_wanted);
  }
  return difference;
}

}  // namespace bert
