#include "device/tuning/layer_contests.h"

#include <algorithm>

#include "backend/tunable.h"
#include "core/text.h"
#include "device/tuning/record.h"

namespace bert {
namespace {

constexpr int64_t kLibraryBytes = 512 << 20;  // the workspaces, and the code that the libraries have yet to load

// Two sound ways through a layer drift further apart than two ways through one op.
double layer_tolerance(const Backend& backend) {
  return 2.5 * tolerance_of(backend.traits().precision, backend.traits().dtype);
}

void append(std::vector<Tensor>& tensors, const std::vector<NamedTensor>& more) {
  for (const NamedTensor& named : more) tensors.push_back(named.tensor);
}

// The plan counts on the whole card, but another program may hold part of it.
bool can_allocate(Backend& backend, int64_t bytes) {
  try {
    return backend.allocate(bytes) != nullptr;
  } catch (const Error& error) {
    if (error.status() != ExitStatus::bad_input) throw;
    return false;
  }
}

}  // namespace

std::string LayerShape::describe() const {
  const ModelSpec spec = model.spec();
  const AttentionSpec& attention = spec.local_attention();
  std::string features;  // none for BERT, whose shapes stay as earlier records have them
  if (spec.is_gated) features += ", gated";
  if (spec.is_pre_norm()) features += ", pre-norm";
  if (attention.is_rotated()) features += ", rotary";
  if (attention.has_window()) features += fmt::format(", reach {}", attention.reach);
  return fmt::format("{} tokens in {} of up to {}, width {}, {}, inner width {}{}", micro_batch.tokens,
                     counted(micro_batch.sequences, "sequence"), full_length, model.hidden_size,
                     counted(model.num_attention_heads, "head"), model.intermediate_size, features);
}

TacticContest::TacticContest(Backend& backend, const std::string& op, const LayerShape& layer, Tactics plain,
                             Rival rival)
    : Contest(op, layer.describe(), layer_tolerance(backend)),
      backend_(backend),
      layer_(layer),
      plain_(std::move(plain)),
      rival_(std::move(rival)) {}

std::vector<std::string> TacticContest::set_up() {
  backend_.tunable()->switch_to_cudnn(rival_.uses_cudnn);  // it needs more working space
  const RepeatedBatch batch = RepeatedBatch::like(layer_.micro_batch, layer_.full_length);
  LayerTrial& trial = *trial_.emplace(backend_, layer_.model, batch);
  trial.draw_weights();
  trial.load(batch);
  results_.clear();
  append(results_, trial.outputs());
  append(results_, trial.token_gradients());
  append(results_, trial.parameter_gradients());
  return {kPlainName, rival_.name};
}

void TacticContest::prepare(size_t candidate, int /*size*/) {
  backend_.tunable()->use_tactics(candidate == kPlain ? plain_ : rival_.tactics);
  backend_.tunable()->switch_to_cudnn(candidate != kPlain && rival_.uses_cudnn);
  (*trial_)->clear_gradients();
}

MicroBatchContest::MicroBatchContest(Backend& backend, const LayerShape& step, std::vector<SizeOption> options)
    : Contest("pass size",  // tuning.json's name for the micro-batch size
              fmt::format("{}, {}, plainly {} at a time", step.describe(),
                          counted(step.model.num_hidden_layers, "layer"), options.front().sequences),
              layer_tolerance(backend)),
      backend_(backend),
      step_(step),
      options_(std::move(options)) {}

RepeatedBatch MicroBatchContest::batch_of(int64_t sequences) const {
  const int64_t mean_length =
      std::clamp<int64_t>(step_.micro_batch.tokens / step_.micro_batch.sequences, 1, step_.full_length);
  return RepeatedBatch::of_one_original(sequences, mean_length);
}

std::vector<std::string> MicroBatchContest::set_up() {
  std::vector<std::string> names;
  int64_t largest = 0;
  for (const SizeOption& option : options_) {
    names.push_back(names.empty() ? kPlainName : counted(option.sequences, "sequence"));
    has_room_.push_back(option.bytes <= options_.front().bytes || can_allocate(backend_, option.bytes + kLibraryBytes));
    if (has_room_.back()) largest = std::max(largest, option.sequences);
  }
  backend_.tunable()->use_tactics({});
  const RepeatedBatch largest_batch = batch_of(largest);
  LayerTrial& trial = *trial_.emplace(backend_, step_.model, largest_batch);
  trial.draw_weights();
  append(results_, trial.parameter_gradients());
  return names;
}

void MicroBatchContest::prepare(size_t candidate, int /*size*/) {
  if (!has_room_[candidate])
    fail("the GPU does not have {} free", format_bytes(options_[candidate].bytes + kLibraryBytes));
  prepared_ = candidate;
  (*trial_)->load(batch_of(options_[candidate].sequences));
  (*trial_)->clear_gradients();
}

double MicroBatchContest::result_scale() const {
  return static_cast<double>(options_[kPlain].sequences) / static_cast<double>(options_[prepared_].sequences);
}

double MicroBatchContest::runs_needed() const {
  return static_cast<double>(step_.micro_batch.sequences) / static_cast<double>(options_[prepared_].sequences);
}

}  // namespace bert
