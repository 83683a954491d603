// The one way to a matrix product on a GPU.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/product.h"

namespace bert::cuda {

// Runs products with fp32 sums, by the best means that works: the context's tactic, then cuBLASLt's own choices in
// turn, then a kernel of ours. Each shape is planned once.
class Matmul {
 public:
  enum class Refusal { of_tactic, of_algorithm, of_bias, of_product };
  using Listener = std::function<void(Refusal, const ProductShape&)>;

  static int64_t library_version();

  explicit Matmul(
      bool use_tf32, Listener listener = [](Refusal, const ProductShape&) {});
  Matmul(const Matmul&) = delete;
  Matmul& operator=(const Matmul&) = delete;
  ~Matmul();

  // Allocates the workspace that these need. Call it before a context has them, and with no product under way.
  void prepare_for(const Tactics& tactics);
  // Describes the algorithms that a tactic may name for this product.
  std::vector<std::string> list_algorithms(const Product& product);

  // Runs a product with GELU. Without a tactic that works, it does nothing and returns false.
  bool try_fused(const Product& product, const Context& context);
  // Runs a product without GELU. Returns false if the bias is still to be added.
  bool run(const Product& product, const Context& context);

 private:
  class Library;
  std::unique_ptr<Library> library_;
};

// The last resort, which needs neither the library nor tensor cores. It does not add the product's bias.
void multiply_portably(const Product& product, cudaStream_t stream);

}  // namespace bert::cuda
