// The loader alone, on one core: inflating, checking, pairing, masking, shuffling, planning and packing.
#include <benchmark/benchmark.h>

#include <cstdio>

#include "data/dataset.h"
#include "data/packing.h"
#include "data/shard_paths.h"
#include "data/share_reader.h"
#include "data/step_plan.h"

namespace bert {
namespace {

constexpr int64_t kBatch = 1024;
constexpr int64_t kMicroBatch = 64;

// One epoch with a new reader, so that every row is read from its file and no block is reused.
void load_epoch(benchmark::State& state, const Dataset& dataset) {
  const int64_t batch_size = std::min(kBatch, dataset.rows());
  const int64_t batches = dataset.rows() / batch_size;
  const BatchLimits limits{kMicroBatch, dataset.max_length(), dataset.max_predictions()};
  PackedBatch packed;
  for ([[maybe_unused]] auto repeat : state) {
    ShareReader reader(dataset, {.batch_size = batch_size, .batches = batches});
    for (int64_t batch = 0; batch < batches; ++batch) {
      const Samples samples = reader.next();
      std::vector<SampleSize> sizes(batch_size);
      for (int64_t slot = 0; slot < batch_size; ++slot)
        sizes[slot] = {samples[slot].length(), samples[slot].masked_count()};
      for (const Slots& slots : StepPlan(sizes, 1, {limits.largest()}).micro_batches_of(0)) {
        std::vector<Sample> micro_batch;
        for (const int32_t slot : slots) micro_batch.push_back(samples[slot]);
        pack(micro_batch, {}, packed);
        benchmark::DoNotOptimize(packed.tokens.data());
      }
    }
  }
  state.SetItemsProcessed(state.iterations() * batches * batch_size);
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc < 2 || argc > 4) {
    std::fputs(
        "usage: loader_bench SHARDS [TOKENIZER [SEQUENCE_LENGTH]] [--benchmark_...]\n"
        "The tokenizer and the length, by default 128, are for shards that are not pre-masked.\n"
        "items_per_second counts sequences.\n",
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
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
