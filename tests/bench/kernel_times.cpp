// Each op of a real pass, timed in place, against what this card's measured ceilings allow for its bytes and FLOPs.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "model/model.h"
#include "tests/bench/gpu_bench.h"
#include "tests/profile/recipe_batch.h"
#include "train/learner.h"

namespace bert::bench {
namespace {

// The least that an op must move and multiply.
struct Cost {
  double bytes = 0;
  double flops = 0;
};

struct Ceilings {
  double bytes_per_second;
  double flops;
};

Ceilings measure_ceilings(CudaBackend& backend, const PassShape& shape) {
  RandomTensors tensors(backend);
  const int64_t size = 8 * shape.hidden;  // at BERT-large's width, far more than any cache holds
  const Tensor from = tensors.make(4 * size, size);
  const Tensor to = tensors.make(4 * size, size);
  const double copy_seconds = seconds_of(backend, [&] {
    cuda::check(cudaMemcpyAsync(to.data, from.data, to.bytes(), cudaMemcpyDeviceToDevice, backend.stream()), "copy");
  });
  const Tensor weight = from.row_range(size, size);
  const Linear square{.input = {from.first_rows(size)}, .weight = {weight, weight}, .output = {to.first_rows(size)}};
  const double product_seconds = seconds_of(backend, [&] { backend.forward(square); });
  return {2.0 * to.bytes() / copy_seconds, 2.0 * size * size * size / product_seconds};
}

struct Call {
  std::string stage;
  std::optional<Op> op;  // absent for the update
  bool is_backward;
  std::vector<Interval> intervals;  // one for each pass
};

// Times the ops that go through it.
class TimingBackend final : public Backend {
 public:
  explicit TimingBackend(CudaBackend& gpu) : gpu_(gpu) {}

  void start_pass() { next_ = 0; }
  const std::vector<Call>& calls() const { return calls_; }

  void forward(const Op& op) override {
    time(op, false, [&] { gpu_.forward(op); });
  }
  void backward(const Op& op) override {
    time(op, true, [&] { gpu_.backward(op); });
  }
  void update(const Update& op) override {
    stage_ = "the step";
    time({}, false, [&] { gpu_.update(op); });
  }
  void begin_range(const char* name) override { stage_ = name; }

  const DeviceTraits& traits() const override { return gpu_.traits(); }
  std::shared_ptr<void> allocate(int64_t bytes) override { return gpu_.allocate(bytes); }
  void upload(const Tensor& destination, const void* source) override { gpu_.upload(destination, source); }
  void download(void* destination, const Tensor& source) override { gpu_.download(destination, source); }
  void zero(const Tensor& tensor) override { gpu_.zero(tensor); }
  void synchronize() override { gpu_.synchronize(); }
  int64_t scratch_bytes(const ScratchShape& shape) const override { return gpu_.scratch_bytes(shape); }
  void use_scratch(const Tensor& scratch) override { gpu_.use_scratch(scratch); }
  void reactivate(const Linear& op) override { gpu_.reactivate(op); }
  void refresh_weights(const Parameter& flat) override { gpu_.refresh_weights(flat); }
  void add_exactly(const ExactSum& op) override { gpu_.add_exactly(op); }
  void round_sums(const ExactSum& op) override { gpu_.round_sums(op); }

 private:
  void time(const std::optional<Op>& op, bool is_backward, const std::function<void()>& queue_work) {
    if (next_ == calls_.size()) calls_.push_back({stage_, op, is_backward});
    calls_[next_++].intervals.emplace_back(gpu_.stream(), queue_work);
  }

  CudaBackend& gpu_;
  std::string stage_;
  std::vector<Call> calls_;
  size_t next_ = 0;
};

// Prints a call's lines. An op with products gets one for them, timed again alone, and one for the rest.
class Table {
 public:
  Table(CudaBackend& gpu, const Ceilings& ceilings, int64_t parameters)
      : gpu_(gpu), matmul_(gpu.stream(), false), ceilings_(ceilings), parameters_(parameters) {
    fmt::print("{:16}{:10}{:30}{:>10}{:>10}{:>9}  {}\n", "stage", "pass", "kernel", "us", "least us", "share",
               "ceiling");
  }

  void print(const Call& call) {
    call_ = &call;
    std::vector<double> seconds(call.intervals.size() - 1);  // the first pass makes the plans
    std::transform(call.intervals.begin() + 1, call.intervals.end(), seconds.begin(), std::mem_fn(&Interval::seconds));
    seconds_ = median(seconds);
    // The gradient's norm reads 4 bytes, the moments read 16 and write 12, and the weights read 8 and write 6.
    if (!call.op) return line("LAMB", seconds_, {46.0 * parameters_});
    std::visit([&](const auto& op) { describe(op); }, *call.op);
  }

 private:
  double by_pass(double forward, double backward) const { return call_->is_backward ? backward : forward; }

  void describe(const auto& /*op*/) const { line("a fine-tuning op", seconds_, {}); }
  void describe(const Embed& op) const {
    line("embed", seconds_, {2.0 * op.output.value.bytes() + by_pass(4, 8) * op.output.value.size()});
  }
  void describe(const AddNorm& op) const {
    line("add_norm", seconds_, {(op.residual.value.present() ? 4.0 : 3.0) * op.output.value.bytes()});
  }
  void describe(const GatherRows& op) const {
    line("gather_rows", seconds_, {op.output.value.bytes() + by_pass(op.output.value.bytes(), op.input.value.bytes())});
  }
  void describe(const Attention& op) const {
    line("attention", seconds_,
         {by_pass(4, 8) * op.output.value.bytes(),
          by_pass(4, 10) * op.real_rows * op.max_length * op.output.value.cols});
  }
  void describe(const Linear& op) {
    const bool activates = op.activation != Activation::none;
    if (!activates && !(call_->is_backward && op.bias.present())) return products(op, seconds_);
    const double rest = seconds_ - products_alone(op);
    line(activates ? "activation *" : "bias gradient *", rest,
         {(activates ? by_pass(2, 3) : 1) * op.output.value.bytes()});
  }
  void describe(const Classify& op) {
    const double rest =
        seconds_ - products_alone({.input = op.input, .weight = op.weight, .output = {op.logits, op.logits}});
    line(call_->is_backward ? "bias gradient *" : "cross-entropy *", rest, {by_pass(2, 1) * op.logits.bytes()});
  }

  double products_alone(const Linear& op) {
    const double seconds = seconds_of(gpu_, [&] {
      if (call_->is_backward) return matmul_.project_backward(op.input, op.weight, op.output.grad, op.input_grad);
      matmul_.project(op.input.value, op.weight, op.bias, op.output.value);
    });
    products(op, seconds);
    return seconds;
  }

  void products(const Linear& op, double seconds) const {
    const Tensor& weight = op.weight.working;
    const int64_t rows = op.input.value.rows;
    line(fmt::format("product {} x {} x {}", rows, weight.cols, weight.rows), seconds,
         {by_pass(1, 2) * (op.input.value.bytes() + weight.bytes() + op.output.value.bytes()),
          by_pass(2, 4) * rows * weight.size()});
  }

  void line(const std::string& kernel, double seconds, const Cost& cost) const {
    const double moving = cost.bytes / ceilings_.bytes_per_second;
    const double multiplying = cost.flops / ceilings_.flops;
    const double least = std::max(moving, multiplying);
    const char* pass = !call_->op ? "update" : call_->is_backward ? "backward" : "forward";
    fmt::print("{:16}{:10}{:30}{:10.1f}{:10.1f}{:>9}  {}\n", call_->stage, pass, kernel, 1e6 * seconds, 1e6 * least,
               seconds > 0 ? fmt::format("{:.0f}%", 100 * least / seconds) : "-",
               moving > multiplying ? "memory" : "products");
  }

  CudaBackend& gpu_;
  cuda::Matmul matmul_;
  Ceilings ceilings_;
  int64_t parameters_;
  const Call* call_ = nullptr;
  double seconds_ = 0;
};

}  // namespace

void print_kernel_times(CudaBackend& gpu, const PassShape& shape) {
  const Ceilings ceilings = measure_ceilings(gpu, shape);
  fmt::print("ceilings: a copy moves {:.4g} GB/s, read and written; a square product does {:.4g} TFLOP/s\n",
             ceilings.bytes_per_second / 1e9, ceilings.flops / 1e12);

  // Layer 0 stands for all but the last, which is pruned.
  const ModelConfig config{.vocab_size = std::min(ModelConfig().vocab_size, 30 * shape.hidden),
                           .hidden_size = shape.hidden,
                           .num_hidden_layers = 2,
                           .num_attention_heads = shape.heads(),
                           .intermediate_size = 4 * shape.hidden,
                           .max_position_embeddings = shape.length,
                           .hidden_act = Activation::gelu_tanh};
  const ModelOptions options{.limits = {shape.sequences, shape.length, masked_count(shape.length)}};
  TimingBackend backend(gpu);
  Planned<ParameterStore> parameters(backend, config);
  Planned<Model> model(backend, *parameters, options);
  const Parameter& flat = parameters->flat();
  const std::vector<OptimizedTensor> tensors = trained_tensors(parameters->table(), true);
  const OptimizerConfig lamb;
  Planned<Optimizer> optimizer(backend, lamb, flat, tensors);
  optimizer->train_only(tensors);
  optimizer->zero_moments();
  backend.zero(flat.master);
  parameters->initialize_all(1);
  backend.refresh_weights(flat);
  model->reset_totals();

  const std::vector<int32_t> lengths(shape.sequences, narrow<int32_t>(shape.length));
  const PackedBatch batch = recipe_batch(lengths, config.vocab_size, gpu.traits().row_multiple);
  for (int pass = 0; pass <= kRepeats; ++pass) {
    backend.start_pass();
    backend.zero(flat.grad);
    model->forward(batch, {.dropout = true, .token_scale = 1, .sentence_scale = 1});
    model->backward();
    // Otherwise the update would have been skipped, and the times would be of NaNs.
    if (!std::isfinite(optimizer->step(pass + 1, 1e-4))) fail("the gradient of pass {} is not finite", pass + 1);
  }
  Table table(gpu, ceilings, flat.master.size());
  for (const Call& call : backend.calls()) table.print(call);
  fmt::print("* the op's time, less that of its products\n");
}

}  // namespace bert::bench
