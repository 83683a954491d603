// Prints, as JSON, the work that the speed model finds in a micro-batch of BERT-large in bf16 on full-length rows.
#include <fmt/format.h>

#include <string>
#include <vector>

#include "job/estimate/gpu_work.h"
#include "model/heads/heads.h"
#include "tests/profile/recipe_batch.h"

namespace bert {
namespace {

constexpr const char* kUsage = "Usage: modelled_work LAYERS LENGTH SEQUENCES ROW_MULTIPLE [checkpointing]\n";

void print_work(const std::vector<std::string>& arguments) {
  const ModelConfig model{.hidden_size = 1024,
                          .num_hidden_layers = std::stoi(arguments[0]),
                          .num_attention_heads = 16,
                          .intermediate_size = 4096};
  const double length = std::stoi(arguments[1]);
  const auto masked = static_cast<double>(masked_count(std::stoi(arguments[1])));
  const double sequences = std::stoi(arguments[2]);
  MicroBatchWork work =
      micro_batch_work({model, pretraining_head()}, {.dtype = DType::bf16, .row_multiple = std::stoi(arguments[3])},
                       {.counts = {sequences, sequences * length, sequences * length * length, sequences * masked},
                        .gradient_checkpointing = arguments.back() == "checkpointing"});
  work.forward.insert(work.forward.end(), work.backward.begin(), work.backward.end());

  Launch products, kernels;
  for (const Launch& launch : work.forward) {
    Launch& sum = launch.rows > 0 ? products : kernels;
    sum.flops += launch.flops;
    sum.bytes += launch.bytes;
  }
  fmt::print(R"({{"launches": {}, "product_flops": {}, "product_bytes": {}, "attention_flops": {}, )"
             R"("kernel_bytes": {}, "optimizer": {}, "exact_sums_each_micro_batch": {}, "exact_sums_each_step": {}}})",
             work.forward.size(), products.flops, products.bytes, kernels.flops, kernels.bytes,
             optimizer_bytes(DType::bf16), kExactSumBytesEachMicroBatch, kExactSumBytesEachStep);
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fputs(bert::kUsage, stderr);
    return 2;
  }
  try {
    bert::print_work({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "modelled_work: %s\n", error.what());
    return 1;
  }
}
