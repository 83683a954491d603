#include "job/estimate/gpu_speed.h"

#include <algorithm>
#include <array>
#include <limits>

#include "model/parameter_table.h"

namespace bert {
namespace {

constexpr double kMemoryShare = 0.85;            // of the data sheet's bandwidth
constexpr double kLaunchSeconds = 3e-6;          // from one kernel's end to the next one's start
constexpr double kPortableAttentionShare = 0.2;  // of the fp32 peak
constexpr int kMostSlices = 16;

// A smaller tile fills the card more evenly, but loads more for each multiply.
struct Tile {
  int64_t rows;
  int64_t columns;
  double relative_rate;
};
constexpr std::array<Tile, 4> kTiles = {{{128, 256, 1}, {256, 128, 1}, {128, 128, 0.9}, {64, 64, 0.6}}};

bool has_tensor_core_attention(Precision precision, const AttentionShape& attention) {
  const int64_t head_size = attention.hidden / attention.heads;
  return dtype_of(precision) != DType::f32 && (head_size == 32 || head_size == 64 || head_size == 128);
}

// Of the products' rate. The kernels issue about ten other instructions for each mma, which weighs more on sm_90: its
// tensor cores are twice as fast for each issued instruction. Before sm_80, there are no asynchronous loads.
double attention_share(int generation) { return generation >= 90 ? 0.35 : generation >= 80 ? 0.55 : 0.4; }

// A wave is a tile on each multiprocessor. The last one takes its full time, however few tiles it has.
double product_seconds(const GpuRates& rates, const Launch& launch, int slices) {
  const double flops_per_result = launch.flops / static_cast<double>(launch.rows * launch.columns * slices);
  double best = std::numeric_limits<double>::infinity();
  for (const Tile& tile : kTiles) {
    const int64_t tiles = ceil_div(launch.rows, tile.rows) * ceil_div(launch.columns, tile.columns) * slices;
    const auto results = static_cast<double>(round_up(tiles, rates.multiprocessors) * tile.rows * tile.columns);
    best = std::min(best, results * flops_per_result / (tile.relative_rate * rates.product_flops));
  }
  return best;
}

// A weight's gradient has too few tiles to fill the card, so the tokens are cut into slices (split-K). Each slice
// writes an fp32 result that is read again, with no arithmetic to hide that.
double weight_gradient_seconds(const GpuRates& rates, const Launch& launch) {
  const double each_slice = 2 * sizeof(float) * static_cast<double>(launch.rows * launch.columns) / rates.memory_bytes;
  double best = std::numeric_limits<double>::infinity();
  for (int slices = 1; slices <= kMostSlices; ++slices) {
    best = std::min(best, product_seconds(rates, launch, slices) + slices * each_slice);
  }
  return best;
}

double arithmetic_seconds(const GpuRates& rates, const Launch& launch) {
  if (launch.flops == 0) return 0;
  switch (launch.kind) {
    case Launch::Kind::product:
      return product_seconds(rates, launch, 1);
    case Launch::Kind::weight_gradient:
      return weight_gradient_seconds(rates, launch);
    case Launch::Kind::attention:
      return launch.flops / rates.attention_flops;
    case Launch::Kind::traffic:
      return 0;
  }
  fail("a launch is of no known kind");
}

double seconds_of(const GpuRates& rates, const std::vector<Launch>& launches) {
  double seconds = 0;
  for (const Launch& launch : launches) seconds += launch_seconds(rates, launch);
  return seconds;
}

// What the last backward pass does not hide of the all-reduce.
double exposed_reduction_seconds(const GpuCluster& cluster, const DeviceRequest& device, const ModelSpec& spec,
                                 const ParameterTable& table, double backward_seconds) {
  const double bytes = device.reproducible ? 8 : device.reduction == DType::bf16 ? 2 : 4;
  const double per_parameter = bytes * 2 * (cluster.ranks - 1) / cluster.ranks / cluster.bus_bytes_per_second;
  const auto all = static_cast<double>(table.gradient_size());
  // Exact sums are sent after the last backward pass. Shared weights, like the embeddings, are complete only at its
  // end.
  if (device.reproducible || spec.shares_weights_with_previous(spec.layer_count() - 1)) return all * per_parameter;
  const auto embeddings = static_cast<double>(table.at(spec.layers.front().names.query + ".weight").gradient_offset());
  return embeddings * per_parameter + std::max(0.0, (all - embeddings) * per_parameter - backward_seconds);
}

// For each parameter, besides the micro-batches' own launches.
double parameter_bytes(const GpuCluster& cluster, const Config& config, double micro_batches) {
  const DeviceRequest& device = config.device;
  double bytes = optimizer_bytes(config.optimizer, cluster.traits.dtype) + 4;  // and clearing the gradient
  if (device.reproducible)
    bytes += micro_batches * kExactSumBytesEachMicroBatch + kExactSumBytesEachStep + 8;  // and the sums
  if (device.reduction == DType::bf16 && cluster.ranks > 1) bytes += 2 * (4 + 2);        // to bf16, and back
  return bytes;
}

}  // namespace

GpuRates GpuRates::assumed(const Card& card, Precision precision, const AttentionShape& attention) {
  const double product_flops = card.product_share * card.peak_flops(precision);
  return {.multiprocessors = card.multiprocessors,
          .product_flops = product_flops,
          .attention_flops = has_tensor_core_attention(precision, attention)
                                 ? attention_share(card.generation) * product_flops
                                 : kPortableAttentionShare * card.peak_flops(Precision::fp32),
          .memory_bytes = kMemoryShare * 1e9 * card.memory_gb_per_second};
}

double launch_seconds(const GpuRates& rates, const Launch& launch) {
  return kLaunchSeconds + std::max(arithmetic_seconds(rates, launch), launch.bytes / rates.memory_bytes);
}

double step_seconds(const GpuCluster& cluster, const Config& config, const PhasePlan& plan, const WorkCounts& row) {
  const int64_t batch = plan.batches.full.sequences(row.tokens);
  const int64_t micro_batch = plan.options.limits.sequences_of(row.tokens);
  const int64_t on_each_rank = ceil_div(batch, micro_batch * cluster.ranks);
  // As in StepPlan, the micro-batches are of even size, and a reproducible run's do not depend on the ranks.
  const int64_t on_all_ranks = config.device.reproducible ? ceil_div(batch, micro_batch) : on_each_rank * cluster.ranks;
  const auto sequences = static_cast<double>(ceil_div(batch, on_all_ranks));
  const MicroBatchWork work = micro_batch_work(plan.model, cluster.traits,
                                               {.counts = row.times(sequences),
                                                .sentence_task = plan.options.limits.sentence_task,
                                                .gradient_checkpointing = config.gradient_checkpointing});

  const ParameterTable table(plan.model);
  const double backward = seconds_of(cluster.rates, work.backward);
  const double bytes = parameter_bytes(cluster, config, static_cast<double>(on_each_rank));
  return static_cast<double>(on_each_rank) * (seconds_of(cluster.rates, work.forward) + backward) +
         bytes * static_cast<double>(table.gradient_size()) / cluster.rates.memory_bytes +
         exposed_reduction_seconds(cluster, config.device, plan.model.spec, table, backward);
}

}  // namespace bert
