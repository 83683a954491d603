// What the parts of gpu_bench share.
#pragma once

#include <functional>
#include <vector>

#include "backend/cuda_backend.h"

namespace bert::bench {

// One pass of full-length sequences through a BERT with heads of 64 channels.
struct PassShape {
  int64_t hidden = 0;
  int64_t length = 0;
  int64_t sequences = 0;

  int64_t rows() const { return round_up(sequences * length, 256); }
  int64_t heads() const { return hidden / 64; }
};

// The GPU's time between two points of a stream.
class Interval {
 public:
  Interval(cudaStream_t stream, const std::function<void()>& queue_work);
  // The stream must have got past it.
  double seconds() const;

 private:
  cuda::Event start_ = cuda::make_event(cuda::Timing::on);
  cuda::Event stop_ = cuda::make_event(cuda::Timing::on);
};

constexpr int kRepeats = 7;

double median(std::vector<double> values);
// The median of kRepeats runs, after one that is not timed.
double seconds_of(CudaBackend& backend, const std::function<void()>& queue_work);

// Owns tensors of random values, since a card multiplies zeros faster.
class RandomTensors {
 public:
  explicit RandomTensors(CudaBackend& backend) : backend_(backend) {}

  // Uniform between -limit and limit.
  Tensor make(DType dtype, int64_t rows, int64_t cols, double limit = 1);
  Tensor make(int64_t rows, int64_t cols, double limit = 1) { return make(backend_.traits().dtype, rows, cols, limit); }

 private:
  CudaBackend& backend_;
  std::vector<std::shared_ptr<void>> memory_;
};

void print_kernel_times(CudaBackend& backend, const PassShape& shape);
void print_product_choices(CudaBackend& backend, const PassShape& shape);

}  // namespace bert::bench
