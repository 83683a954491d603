// What the tuner needs from a back end: switching between ways to run an op, and comparing their results.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/tactics.h"

namespace bert {

struct Difference {
  // The larger of two ratios to the wanted values: of the norms, and of the largest values. It may be infinite.
  double error = 0;
  bool has_same_bits = true;
};

// Calls take effect in order with the back end's others.
class Tunable {
 public:
  virtual ~Tunable() = default;

  // A saved choice holds only while these two are the same.
  virtual std::string card() const = 0;
  virtual std::string libraries() const = 0;

  // For the ops that follow. It waits for the device, and may allocate memory.
  virtual void use_tactics(const Tactics& tactics) = 0;
  virtual bool has_one_kernel_attention(int64_t head_size, int64_t length) const = 0;
  virtual bool has_second_stream() const = 0;
  // Whether this build, card and precision have cuDNN's attention.
  virtual bool has_cudnn() const = 0;
  // Hands attention over, unchecked, or takes it back. Returns whether cuDNN had it. Plan working space afterwards.
  virtual bool switch_to_cudnn(bool on) = 0;

  // Describes the algorithms that a ProductTactic may name, if this op's rows are its usual ones.
  virtual std::vector<std::string> list_algorithms(ProductKind kind, const Linear& op) = 0;
  // Runs one of the op's products, with what its kind fuses. Returns false if the library refused its tactic.
  virtual bool try_product(ProductKind kind, const Linear& op) = 0;

  // Uniform values around 0, which depend only on the key and their index.
  virtual void fill_random(const Tensor& tensor, uint64_t key, float deviation) = 0;
  virtual void copy(const Tensor& destination, const Tensor& source) = 0;
  // Compares `got` times `scale` with `wanted`. It needs working space, and waits for the device.
  virtual Difference compare(const Tensor& got, const Tensor& wanted, double scale) = 0;
};

}  // namespace bert
