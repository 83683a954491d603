#include "apps/program.h"
#include "config/config.h"
#include "core/log.h"
#include "device/checks/job_checks.h"
#include "device/checks/layer_check.h"
#include "device/checks/verdict.h"
#include "job/preflight.h"
#include "train/micro_batch_size.h"

namespace bert {
namespace {

void examine(const World& world, const Config& config) {
  require_same_config(world, config);
  DeviceRequest request = config.device;
  request.tries_nccl_alone = true;
  const Device device = open_device(world, request, config.attention_shape());
  show_rank_map(world, device);
  Measurements measured{.peak_flops = device.backend->traits().peak_flops, .on_gpus = !device.gpu.empty()};
  measured.bus_bandwidth = try_all_reduce(world, device);
  check_gpu_ops(world, device, config.model);
  for (const PhaseConfig& phase : config.phases) {
    const int64_t length = phase.sequence_length;
    const int64_t sequences = MicroBatchSize::asked_for(phase, device.backend->traits(), length)
                                  .within_share(phase.global_batch(), world.size(), length)
                                  .full_rows(length);
    check_gpu_layer(world, device, config.model_in(phase.number), {sequences, sequences * length}, length);
  }
  measured.product_flops = measure_products(world, device);
  for (int rank = 0; rank < world.size(); ++rank) {
    log::info("rank {} multiplies matrices (GEMM) at {:.3g} TFLOP/s", rank, measured.product_flops[rank] / 1e12);
  }
  const std::vector<std::string> findings = find_slowness(measured);
  for (const std::string& finding : findings) log::warn("{}", finding);
  const bool is_well = findings.empty() && !device.is_underused;
  log::info("verdict: {}, {}, {}",
            world.size() == 1 ? "this one rank computes correctly"
                              : fmt::format("these {} ranks work together correctly", world.size()),
            !measured.on_gpus   ? "on the CPU"
            : world.size() == 1 ? "on its GPU"
                                : "on a GPU each",
            is_well ? "and nothing looks slow" : "but something is slow. The warnings above say what to change");
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) {
  CLI::App app("Are these ranks and GPUs working together? Start it as you would start bert_pretrain.", "bert_doctor");
  app.footer(
      "Example:\n  mpiexec -np 4 bert_doctor configs/bert-large-lamb.yaml\n\n"
      "Exit status: 0 they work; 1 a result is wrong; 2 bad arguments or launch; 4 a rank hung.");
  std::vector<std::string> words;
  app.add_option("CONFIG", words, "Optional: the run whose device, precision and sizes are tried")
      ->type_name("[KEY=VALUE ...]");
  bert::Config config;

  const auto prepare = [&] {
    if (!words.empty() && (bert::is_file(words[0]) || words[0].find('=') == std::string::npos)) {
      config = bert::Config::load(words[0], {words.begin() + 1, words.end()});
    } else {
      config = {.device = bert::device_from_overrides(words, {.timeout_seconds = 120})};
    }
    return bert::JobSetup{config.device.timeout_seconds};
  };
  return bert::run_program(app, argc, argv, prepare,
                           [&](const bert::World& world, bert::Watchdog&) { bert::examine(world, config); });
}
