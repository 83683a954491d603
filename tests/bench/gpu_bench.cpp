// Times the pieces of a training pass on one GPU. docs/gpu-check.md explains the tables.
#include "tests/bench/gpu_bench.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "backend/host_copy.h"
#include "core/errors.h"

namespace bert::bench {

Interval::Interval(cudaStream_t stream, const std::function<void()>& queue_work) {
  cuda::check(cudaEventRecord(start_.get(), stream), "record an event");
  queue_work();
  cuda::check(cudaEventRecord(stop_.get(), stream), "record an event");
}

double Interval::seconds() const {
  float milliseconds = 0;
  cuda::check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read a timer");
  return milliseconds / 1e3;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double seconds_of(CudaBackend& backend, const std::function<void()>& queue_work) {
  queue_work();
  std::vector<Interval> intervals;
  intervals.reserve(kRepeats);
  for (int i = 0; i < kRepeats; ++i) intervals.emplace_back(backend.stream(), queue_work);
  backend.synchronize();
  std::vector<double> seconds(kRepeats);
  std::ranges::transform(intervals, seconds.begin(), &Interval::seconds);
  return median(seconds);
}

Tensor RandomTensors::make(DType dtype, int64_t rows, int64_t cols, double limit) {
  constexpr int64_t kDrawn = 100'003;  // a prime, so that repeating it gives no two equal rows
  const Tensor tensor{memory_.emplace_back(backend_.allocate(rows * cols * size_of(dtype))).get(), dtype, rows, cols};
  Values values(std::min(kDrawn, tensor.size()));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = limit * (static_cast<double>(child_key(child_key(0, memory_.size()), i) % 2001) / 1000 - 1);
  }
  upload(backend_, tensor.view(0, std::ssize(values), 1), values);
  for (int64_t done = std::ssize(values); done < tensor.size(); done *= 2) {
    const Tensor next = tensor.view(done, std::min(done, tensor.size() - done), 1);
    cuda::check(cudaMemcpyAsync(next.data, tensor.data, next.bytes(), cudaMemcpyDeviceToDevice, backend_.stream()),
                "copy");
  }
  return tensor;
}

namespace {

void run(const std::vector<std::string>& words) {
  const auto number = [&](size_t index) { return index < words.size() ? std::atoll(words[index].c_str()) : 0; };
  const PassShape shape{number(1), number(2), number(3)};
  const bool is_known = words.size() == 4 && (words[0] == "kernels" || words[0] == "cudnn" || words[0] == "products");
  if (!is_known || shape.hidden <= 0 || shape.hidden % 64 != 0 || shape.length < 8 || shape.sequences <= 0) {
    reject(
        "usage: gpu_bench kernels|cudnn|products HIDDEN LENGTH SEQUENCES\n"
        "HIDDEN is a multiple of 64, and LENGTH is at least 8. Example: gpu_bench kernels 1024 128 128");
  }
  int major = 0;
  cuda::check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0), "find a GPU");
  CudaBackend backend(0, major >= 8 ? Precision::bf16 : Precision::fp16, 600);
  const std::string attention =
      words[0] == "cudnn" ? backend.use_cudnn_attention({shape.hidden, shape.heads(), 0.1}) : "ours";
  fmt::print("{} | hidden size {} | {} sequences of {} | attention: {}\n", backend.traits().description, shape.hidden,
             shape.sequences, shape.length, attention);
  (words[0] == "products" ? print_product_choices : print_kernel_times)(backend, shape);
}

}  // namespace
}  // namespace bert::bench

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // a time limit must not take the finished lines with it
  try {
    bert::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return static_cast<int>(bert::status_of(error));
  }
}
