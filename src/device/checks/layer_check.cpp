#include "device/checks/layer_check.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/host_copy.h"
#include "cluster/host.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/text.h"
#include "device/checks/cpu_reference.h"
#include "device/checks/layer_trial.h"

namespace bert {
namespace {

// The CPU's results, for one copy of each original sequence but with the whole micro-batch's parameter gradients.
struct Wanted {
  std::vector<std::vector<Values>> by_original;  // for each of token_results()
  std::vector<Values> parameter_gradients;
};

struct Finding {
  double error = 0;  // of the worst row
  std::string place;
  std::string checksum;  // of all results
};

std::vector<NamedTensor> token_results(const LayerTrial& trial) {
  std::vector<NamedTensor> results = trial.outputs();
  for (NamedTensor& gradient : trial.token_gradients()) results.push_back(std::move(gradient));
  return results;
}

Wanted compute_originals(Backend& cpu, const ModelConfig& model, const RepeatedBatch& batch) {
  const int64_t originals = std::ssize(batch.lengths);
  std::vector<double> copies(originals);
  for (int32_t i = 0; i < originals; ++i) copies[i] = static_cast<double>(batch.copies_of(i));
  const RepeatedBatch one_of_each = batch.one_of_each();
  Planned<LayerTrial> trial(cpu, model, one_of_each);
  trial->draw_weights();
  trial->load(one_of_each, copies);  // gradients are linear in the output's
  trial->clear_gradients();
  trial->run();

  Wanted wanted;
  for (const auto& [name, tensor] : token_results(*trial)) {
    const bool is_gradient = wanted.by_original.size() >= trial->outputs().size();
    std::vector<Values>& parts = wanted.by_original.emplace_back();
    for (int64_t i = 0, first = 0; i < originals; first += batch.lengths[i++]) {
      for (double& value : parts.emplace_back(download(cpu, tensor.row_range(first, batch.lengths[i])))) {
        value /= is_gradient ? copies[i] : 1;
      }
    }
  }
  for (const auto& [name, tensor] : trial->parameter_gradients()) {
    wanted.parameter_gradients.push_back(download(cpu, tensor));
  }
  return wanted;
}

// Row by row, since one wrong row among thousands hardly moves the whole. A small row is judged by the usual size.
double worst_row_error(const Values& got, const Values& wanted, int64_t width) {
  const double rows = static_cast<double>(wanted.size()) / static_cast<double>(width);
  const double usual_size = std::inner_product(wanted.begin(), wanted.end(), wanted.begin(), 0.0) / rows;
  double worst = 0;
  for (int64_t first = 0; first < std::ssize(wanted); first += width) {
    double error = 0;
    double size = 0;
    for (int64_t i = first; i < first + width; ++i) {
      error += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      size += wanted[i] * wanted[i];
    }
    if (!std::isfinite(error)) return INFINITY;
    if (error > 0) worst = std::max(worst, error / std::max(size, usual_size));
  }
  return std::sqrt(worst);
}

Finding run_and_compare(Backend& gpu, const LayerTrial& trial, const RepeatedBatch& batch, const Wanted& wanted) {
  trial.clear_gradients();
  trial.run();
  Finding finding;
  Checksum checksum;
  const auto compare = [&](const Tensor& tensor, const Values& expected, const std::string& place) {
    const Values got = download(gpu, tensor);
    checksum.add(got.data(), got.size() * sizeof(double));
    const double error = worst_row_error(got, expected, tensor.cols);
    // A fault spreads to the later results, so the first place is the one to name.
    if (finding.error <= allowed_error(gpu.traits()) && error > finding.error) finding = {error, place};
    progress::tick();
  };
  const std::vector<NamedTensor> results = token_results(trial);
  for (size_t i = 0; i < results.size(); ++i) {
    int64_t first = 0;
    for (const int32_t original : batch.originals) {
      const int64_t length = batch.lengths[original];
      compare(results[i].tensor.row_range(first, length), wanted.by_original[i][original],
              fmt::format("{}, rows {} to {}", results[i].name, first, first + length - 1));
      first += length;
    }
  }
  const std::vector<NamedTensor> gradients = trial.parameter_gradients();
  for (size_t i = 0; i < gradients.size(); ++i) {
    compare(gradients[i].tensor, wanted.parameter_gradients[i], gradients[i].name);
  }
  finding.checksum = checksum.hex();
  return finding;
}

}  // namespace

std::optional<std::string> find_layer_fault(const World& world, const Device& device, const ModelConfig& model,
                                            const MicroBatchCounts& size, int64_t full_length) {
  progress::enter("checking a layer against the CPU");
  Backend& gpu = *device.backend;
  ModelConfig config = model;
  if (device.draws_own_masks) config.attention_probs_dropout_prob = 0;
  const RepeatedBatch batch = RepeatedBatch::like(size, full_length);
  const size_t layers = trial_attention(model.spec()).size();
  const std::string layer = fmt::format("{} of width {} on {} of up to {} tokens",
                                        layers == 1 ? "a layer" : fmt::format("a stack of {} layers", layers),
                                        model.hidden_size, counted(size.sequences, "sequence"), full_length);
  const int threads = std::clamp(narrow<int>(host::bound_cores().size()) / world.local_size(), 1, 8);

  std::optional<Planned<LayerTrial>> trial;  // out here, since a GPU's memory is not freed while an error unwinds
  double own_error = 0;
  try {
    world.together([&] {
      const Wanted wanted = on_the_cpu(threads, 1, [&](Backend& cpu) { return compute_originals(cpu, config, batch); });
      trial.emplace(gpu, config, batch);
      (*trial)->draw_weights();
      (*trial)->load(batch);
      const Finding finding = run_and_compare(gpu, **trial, batch, wanted);
      own_error = finding.error;
      if (finding.error > allowed_error(gpu.traits())) {
        fail("{} disagrees with the CPU on {}, at {}: the relative error is {:.2g}, and {} is allowed",
             gpu.traits().description, layer, finding.place, finding.error, allowed_error(gpu.traits()));
      }
      // cuDNN promises no bits.
      if (device.draws_own_masks || run_and_compare(gpu, **trial, batch, wanted).checksum == finding.checksum) return;
      fail("{} gave different bits in two runs of {}", gpu.traits().description, layer);
    });
  } catch (const SharedError& error) {
    if (error.status() != ExitStatus::failure) throw;
    return error.what();
  }
  const std::vector<double> errors = world.gather(own_error);
  log::info("on every GPU, {} agrees with the CPU{}: the worst row's relative error is {:.2g}", layer,
            device.draws_own_masks ? "" : " and repeats its bits", std::ranges::max(errors));
  return std::nullopt;
}

void check_gpu_layer(const World& world, const Device& device, const ModelConfig& model, const MicroBatchCounts& size,
                     int64_t full_length) {
  if (device.gpu.empty()) return;
  const std::optional<std::string> fault = find_layer_fault(world, device, model, size, full_length);
  if (!fault) return;
  throw SharedError(ExitStatus::failure,
                    *fault +
                        ". If other GPUs pass, this one is faulty; if none does, build with another version of CUDA "
                        "or try precision=fp32, and report it. self_check=false skips this check");
}

}  // namespace bert
