// cuBLASLt's algorithms, or its GELU epilogues, for one product.
#pragma once

#include <optional>
#include <vector>

#include "backend/arena.h"
#include "device/tuning/contest.h"
#include "kernels/tactics.h"

namespace bert {

struct TunedProduct {
  ProductShape shape;
  RowCounts rows;
};

// The products of a micro-batch that take long enough to matter. `usual` and `largest` are its ops at those two sizes.
// The products with GELU come last, since they compete with the best of the others.
std::vector<TunedProduct> list_products(const std::vector<Op>& usual, const std::vector<Op>& largest,
                                        int64_t row_multiple);

class ProductContest final : public Contest {
 public:
  // `earlier` are the tactics that other products have won.
  ProductContest(Backend& backend, const TunedProduct& product, Tactics earlier);

  // For any candidate but the plain one.
  ProductTactic tactic_of(size_t candidate) const { return {shape_, rows_, static_cast<int>(candidate) - 1}; }

  std::vector<std::string> set_up() override;
  std::string detail_of(size_t candidate) const override {
    return candidate == kPlain ? "" : algorithms_[candidate - 1];
  }
  int count_sizes() const override { return static_cast<int>(row_counts_.size()); }
  void prepare(size_t candidate, int size) override;
  void run() override;
  std::vector<Tensor> results() const override;

 private:
  struct Operands {
    Operands(Arena& arena, Backend& backend, const ProductShape& shape, int64_t rows);

    Tensor input;           // [rows, inputs], or its gradient
    Tensor output;          // [rows, outputs], or its gradient
    Tensor pre_activation;  // with GELU, as wide as the product's result
    Parameter weight, bias;
    Tensor scratch;
  };

  void use_rows(int64_t rows);

  Backend& backend_;
  ProductShape shape_;
  RowCounts rows_;
  std::vector<int64_t> row_counts_;  // the usual one first
  Tactics earlier_;
  std::optional<Planned<Operands>> operands_;
  std::vector<std::string> algorithms_;
  Linear op_;
};

}  // namespace bert
