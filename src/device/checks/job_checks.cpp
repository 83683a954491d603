#include "device/checks/job_checks.h"

#include "backend/arena.h"
#include "backend/host_copy.h"
#include "cluster/host.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/random.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "device/checks/op_check.h"

namespace bert {
namespace {

// One square dense layer. Its values are random, because a card multiplies zeros faster.
struct SquareLayer {
  SquareLayer(Arena& arena, Backend& backend, int64_t size) {
    const Tensor factor = arena.take(backend.traits().dtype, size, size);
    op = {.input = {factor}, .weight = {factor, factor}, .output = {arena.take(factor.dtype, size, size)}};
    if (backend.traits().packs_weights) {
      const Tensor master = arena.take(DType::f32, size, size);
      op.weight = {master, master, {}, arena.take(factor.dtype, 2, Parameter::packed_size(size, size))};
    }
    const ScratchShape shape{.rows = size, .hidden = size, .widest_linear = size, .heads = size / 64, .length = 1};
    scratch = arena.take(DType::u8, backend.scratch_bytes(shape), 1);
  }

  void fill(Backend& backend) const {
    Values values(op.input.value.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(child_key(0, i) % 255) / 128 - 1;
    upload(backend, op.input.value, values);
    if (op.weight.packed.present()) upload(backend, op.weight.master, values);
  }

  Linear op;
  Tensor scratch;
};

// Grows the product until it takes long enough to time, whether the device is one core or an H100.
double measure_product(Backend& backend) {
  constexpr double kEnoughSeconds = 0.1;
  constexpr int64_t kLargest = 4096;
  for (int64_t size = 256;; size *= 2) {
    Planned<SquareLayer> layer(backend, size);
    layer->fill(backend);
    backend.use_scratch(layer->scratch);
    const auto seconds_for = [&](int repeats) {
      const Stopwatch watch;
      for (int i = 0; i < repeats; ++i) backend.forward(layer->op);
      backend.synchronize();
      progress::tick();
      return watch.seconds();
    };
    seconds_for(1);  // plans the product
    const int repeats = size < kLargest ? 4 : 100;
    const double seconds = seconds_for(repeats);
    backend.use_scratch({});
    if (seconds >= kEnoughSeconds || size == kLargest)
      return 2.0 * repeats * static_cast<double>(size * size * size) / seconds;
  }
}

}  // namespace

void show_rank_map(const World& world, const Device& device) {
  for (const std::string& line :
       world.gather(fmt::format("rank {} | host {} | {} | cores {}", world.rank(), world.host(),
                                device.gpu.empty() ? "no GPU" : device.gpu, host::to_text(host::bound_cores())))) {
    log::info("{}", line);
  }
}

double try_all_reduce(const World& world, const Device& device) {
  progress::enter("trying an all-reduce");
  Backend& backend = *device.backend;
  const int64_t count = backend.traits().is_host || world.size() == 1 ? 1 << 18 : 4 << 20;
  const std::shared_ptr<void> memory = backend.allocate(count * int64_t{sizeof(float)});
  const Tensor tensor{memory.get(), DType::f32, count, 1};
  // Small whole numbers, whose sums are exact in any order. bf16 holds them only up to 256, so there two ranks at a
  // time contribute.
  const int ranks = world.size();
  const int64_t contributors = device.wire == DType::bf16 ? std::min(ranks, 2) : ranks;
  const auto term = [&](int64_t index, int64_t rank) {
    const int64_t place = (index + rank) % ranks;
    return static_cast<float>(place < contributors ? index % 127 + place % 251 : 0);
  };
  float sum_of_places = 0;
  for (int rank = 0; rank < ranks; ++rank) sum_of_places += term(0, rank);

  std::vector<float> values(count);
  double seconds = 0;
  for (int trial = 0; trial < 2; ++trial) {  // the first makes the connections
    for (int64_t i = 0; i < count; ++i) values[i] = term(i, world.rank());
    backend.upload(tensor, values.data());
    backend.synchronize();
    world.together([] {});
    const Stopwatch watch;
    device.communicator->start_sum(tensor);
    device.communicator->finish_sums();
    device.communicator->take_wait_seconds();
    seconds = watch.seconds();
    backend.download(values.data(), tensor);
    world.together([&] {
      for (int64_t i = 0; i < count; ++i) {
        const float wanted = static_cast<float>(i % 127 * contributors) + sum_of_places;
        if (values[i] == wanted) continue;
        fail(
            "a trial all-reduce gave {} for {}, so the link between the ranks corrupts data. On a workstation try "
            "NCCL_P2P_DISABLE=1; on a cluster, report the node",
            values[i], wanted);
      }
    });
  }
  const int64_t bytes = count * size_of(device.wire);
  const double bandwidth = 2.0 * (ranks - 1) / ranks * static_cast<double>(bytes) / seconds;
  log::info("a trial all-reduce of {} gave the right values{}", format_bytes(bytes),
            world.size() > 1 ? fmt::format(", at a bus bandwidth of {:.3g} GB/s", bandwidth / 1e9) : "");
  return bandwidth;
}

void check_gpu_ops(const World& world, const Device& device, const ModelConfig& model) {
  if (device.gpu.empty()) return;
  progress::enter("checking the GPU against the CPU");
  int count = 0;
  world.together([&] { count = check_ops_against_cpu(*device.backend, model.spec(), !device.draws_own_masks); });
  log::info("on every GPU, {} results of a small model's step agree with the CPU's", count);
}

std::vector<double> measure_products(const World& world, const Device& device) {
  progress::enter("timing a product");
  double rate = 0;
  world.together([&] { rate = measure_product(*device.backend); });
  return world.gather(rate);
}

}  // namespace bert
