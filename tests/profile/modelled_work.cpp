// Prints, as JSON, the work that the speed model finds in a micro-batch of full-length rows in bf16, and the seconds
// that it gives each kind of launch on an H100. The model is BERT-large, unless a config.json is given.
#include <fmt/format.h>

#include <string>
#include <vector>

#include "core/json.h"
#include "job/estimate/gpu_speed.h"
#include "model/heads/heads.h"
#include "tests/profile/recipe_batch.h"

namespace bert {
namespace {

constexpr const char* kUsage =
    "Usage: modelled_work LAYERS LENGTH SEQUENCES ROW_MULTIPLE [CONFIG_JSON] [checkpointing]\n";

void print_work(const std::vector<std::string>& arguments) {
  ModelConfig config{.hidden_size = 1024, .num_attention_heads = 16, .intermediate_size = 4096};
  if (arguments.size() > 4 && arguments[4] != "checkpointing") config = ModelConfig::from_file(arguments[4]);
  config.num_hidden_layers = std::stoi(arguments[0]);
  const ModelDefinition model(config, pretraining_head());
  const int64_t length = std::stoi(arguments[1]);
  const WorkCounts row =
      WorkCounts::of_sequence(length, masked_count(model.spec, length), model.spec.local_attention());
  MicroBatchWork work = micro_batch_work(model, {.dtype = DType::bf16, .row_multiple = std::stoi(arguments[3])},
                                         {.counts = row.times(std::stoi(arguments[2])),
                                          .sentence_task = model.spec.heads.has_sentence_task(),
                                          .gradient_checkpointing = arguments.back() == "checkpointing"});
  work.forward.insert(work.forward.end(), work.backward.begin(), work.backward.end());

  const GpuRates rates = GpuRates::assumed(*find_card("H100 SXM"), Precision::bf16,
                                           {.hidden = config.hidden_size, .heads = config.num_attention_heads});
  Launch products, kernels;
  double product_seconds = 0, attention_seconds = 0, other_seconds = 0;
  for (const Launch& launch : work.forward) {
    Launch& sum = launch.rows > 0 ? products : kernels;
    sum.flops += launch.flops;
    sum.bytes += launch.bytes;
    (launch.rows > 0    ? product_seconds
     : launch.flops > 0 ? attention_seconds
                        : other_seconds) += launch_seconds(rates, launch);
  }
  const OptimizerConfig stable{.kind = OptimizerConfig::Kind::stable_adamw, .max_grad_norm = 0};
  const Json counts = {{"launches", work.forward.size()},
                       {"product_flops", products.flops},
                       {"product_bytes", products.bytes},
                       {"attention_flops", kernels.flops},
                       {"kernel_bytes", kernels.bytes},
                       {"product_seconds", product_seconds},
                       {"attention_seconds", attention_seconds},
                       {"other_seconds", other_seconds},
                       {"optimizer", optimizer_bytes({}, DType::bf16)},
                       {"stable_adamw", optimizer_bytes(stable, DType::bf16)},
                       {"exact_sums_each_micro_batch", kExactSumBytesEachMicroBatch},
                       {"exact_sums_each_step", kExactSumBytesEachStep}};
  fmt::print("{}\n", json_line(counts));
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
