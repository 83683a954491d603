// The encoder alone, on one core, from text in memory to ids in memory.
#include <benchmark/benchmark.h>

#include <cstdio>

#include "io/line_reader.h"
#include "tokenizer/bulk_encoder.h"

namespace bert {
namespace {

// Each iteration starts with an empty cache of words.
void encode_all(benchmark::State& state, const Tokenizer* tokenizer, const std::vector<std::string>* chunks) {
  int64_t bytes = 0;
  for ([[maybe_unused]] auto repeat : state) {
    BulkEncoder encoder(*tokenizer);
    for (const std::string& chunk : *chunks) {
      benchmark::DoNotOptimize(encoder.encode(chunk).ids.data());
      bytes += std::ssize(chunk);
    }
  }
  state.SetBytesProcessed(bytes);
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc != 3) {
    std::fputs("usage: encoder_bench TEXT TOKENIZER [--benchmark_...]\n", stderr);
    return 2;
  }
  try {
    const auto tokenizer = bert::Tokenizer::load(argv[2]);
    std::vector<std::string> chunks;
    bert::LineReader reader({argv[1]});
    for (bert::TextChunk chunk; reader.next(chunk);) chunks.push_back(chunk.text);
    benchmark::RegisterBenchmark("encoder", bert::encode_all, &tokenizer, &chunks)->Unit(benchmark::kMillisecond);
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
