// The loader alone, on one core: inflating, checking, pairing, masking, shuffling, planning and packing.
#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <cstdio>

#include "data/dataset.h"
#include "data/packing.h"
#include "data/shard_paths.h"
#include "data/share_reader.h"
#include "data/step_plan.h"
#include "train/batch_feed.h"

namespace bert {
namespace {

constexpr int64_t kBatch = 1024;
constexpr int64_t kMicroBatch = 64;
constexpr int64_t kMixedSteps = 4000;
constexpr size_t kMixedBlocks = 256;  // in each source, so that it never has the next window's from the last

// The samples must be in the order of their slots.
void plan_and_pack(const Samples& samples, const BatchLimits& limits, PackedBatch& packed) {
  std::vector<SampleSize> sizes(samples.size());
  for (int64_t slot = 0; slot < samples.size(); ++slot)
    sizes[slot] = {samples[slot].length(), samples[slot].masked_count()};
  for (const Slots& slots : StepPlan(sizes, 1, {limits.largest()}).micro_batches_of(0)) {
    std::vector<Sample> micro_batch;
    for (const int32_t slot : slots) micro_batch.push_back(samples[slot]);
    pack(micro_batch, {}, packed);
    benchmark::DoNotOptimize(packed.tokens.data());
  }
}

// One epoch with a new reader, so that every row is read from its file and no block is reused.
void load_epoch(benchmark::State& state, const Dataset& dataset) {
  const int64_t batch_size = std::min(kBatch, dataset.rows());
  const int64_t batches = dataset.rows() / batch_size;
  const BatchLimits limits{kMicroBatch, dataset.max_length(), dataset.max_predictions()};
  PackedBatch packed;
  for ([[maybe_unused]] auto repeat : state) {
    ShareReader reader(dataset, {.batch_size = batch_size, .batches = batches});
    for (int64_t batch = 0; batch < batches; ++batch) plan_and_pack(reader.next(), limits, packed);
  }
  state.SetItemsProcessed(state.iterations() * batches * batch_size);
}

// Steps as a run takes them, from sources that all have this data, with weights of 1, 1/2, 1/3 and so on. The time is
// that of both threads, and includes the blocks that were read and are not yet served at the end.
void load_mixture(benchmark::State& state, const Dataset& dataset) {
  Mixture mixture;
  double sum = 0;
  for (int source = 1; source <= state.range(0); ++source) {
    mixture.sources.push_back({.samples = &dataset, .name = std::to_string(source), .share = 1.0 / source});
    sum += 1.0 / source;
  }
  for (Mixture::Source& source : mixture.sources) source.share /= sum;
  const BatchLimits limits{kMicroBatch, dataset.max_length(), dataset.max_predictions()};
  const BatchSize size = state.range(1) != 0 ? BatchSize{kBatch * limits.length, BatchUnit::tokens} : BatchSize{kBatch};
  const World alone(World::Mpi::leave_alone);
  PackedBatch packed;
  int64_t sequences = 0;
  for ([[maybe_unused]] auto repeat : state) {
    BatchFeed feed(alone, mixture, 0, mixture.first_places(), size, kMixedSteps);
    for (int64_t step = 0; step < kMixedSteps; ++step) {
      const GlobalBatch batch = feed.next(size);
      plan_and_pack(batch.share, limits, packed);
      sequences += batch.size();
    }
  }
  state.SetItemsProcessed(sequences);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

std::vector<Shard> repeated_for_mixing(const std::vector<Shard>& shards) {
  std::vector<Shard> repeated;
  for (size_t blocks = 0; blocks < kMixedBlocks; blocks += std::max<size_t>(1, repeated.back().header.blocks.size())) {
    repeated.push_back(shards[repeated.size() % shards.size()]);
  }
  return repeated;
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc < 2 || argc > 4) {
    std::fputs(
        "usage: loader_bench SHARDS [TOKENIZER [SEQUENCE_LENGTH]] [--benchmark_...]\n"
        "The tokenizer and the length, by default 128, are for shards that are not pre-masked.\n"
        "items_per_second counts sequences. peak_MiB is the process's, so filter for one mixture to read it.\n",
        stderr);
    return 2;
  }
  try {
    const int64_t length = argc == 2 ? 4096 : argc == 3 ? 128 : std::stoll(argv[3]);
    const bert::RowLimits limits{.vocab_size = 1 << 26, .type_vocab_size = 2, .length = length};
    std::vector<bert::Shard> shards;
    for (const bert::Path& path : bert::find_shards({.paths = {argv[1]}, .place = "SHARDS"})) {
      shards.push_back({path, bert::read_shard_header(path, limits)});
    }
    const auto tokenizer =
        argc == 2 ? nullptr : std::make_unique<bert::TokenizerFiles>(bert::TokenizerFiles::load(argv[2]));
    for (size_t masking = 0; masking < (tokenizer ? bert::kMaskingNames.size() : 1); ++masking) {
      const bert::Dataset dataset(shards, limits,
                                  {.tokenizer = tokenizer.get(), .masking = static_cast<bert::Masking>(masking)});
      benchmark::RegisterBenchmark(tokenizer ? bert::kMaskingNames.at(masking) : "loader", bert::load_epoch, dataset)
          ->Unit(benchmark::kMillisecond)
          ->UseRealTime();
    }
    benchmark::RegisterBenchmark("mixture", bert::load_mixture,
                                 bert::Dataset(bert::repeated_for_mixing(shards), limits, {tokenizer.get()}))
        ->ArgNames({"sources", "by_tokens"})
        ->ArgsProduct({{1, 20}, {0, 1}})
        ->Unit(benchmark::kMillisecond)
        ->MeasureProcessCPUTime();
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
