#include "device/tuning/tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/tunable.h"
#include "core/log.h"
#include "device/tuning/product_contest.h"

namespace bert {
namespace {

constexpr const char* kAllTactics = "all tactics together";

// Contests need our own attention, which repeats its bits.
class WithoutCudnn {
 public:
  explicit WithoutCudnn(Tunable& gpu) : gpu_(gpu), was_on_(gpu.switch_to_cudnn(false)) {}
  WithoutCudnn(const WithoutCudnn&) = delete;
  WithoutCudnn& operator=(const WithoutCudnn&) = delete;
  ~WithoutCudnn() { gpu_.switch_to_cudnn(was_on_); }

  bool was_on() const { return was_on_; }

 private:
  Tunable& gpu_;
  bool was_on_;
};

// A window or a rotation has its own kernels, and neither the one kernel nor cuDNN serves it.
bool has_plain_attention(const ModelSpec& spec) {
  return std::ranges::all_of(spec.layers, [](const LayerSpec& layer) {
    return !layer.attention.has_window() && !layer.attention.is_rotated();
  });
}

}  // namespace

size_t Tuner::choose_micro_batch_size(const LayerShape& step, const std::vector<SizeOption>& options) {
  if (options.size() == 1) return Contest::kPlain;
  const WithoutCudnn own_attention(*backend_.tunable());
  MicroBatchContest contest(backend_, step, options);
  return referee_.decide(contest);
}

Tactics Tuner::choose_tactics(const LayerShape& layer, const ModelDefinition& definition, const ModelOptions& options) {
  if (const auto withdrawn = store_.find(kAllTactics, layer.describe())) {
    log::warn(
        "the plain path is used, since {} says that the tuned one failed its self-check. To try again, remove '{}' "
        "from it",
        withdrawn->source.path.string(), kAllTactics);
    store_.reuse(withdrawn->choice);
    return {};
  }
  Tunable& gpu = *backend_.tunable();
  const WithoutCudnn own_attention(gpu);
  Tactics tactics = choose_products(layer, definition, options);

  // Every rank must hold the same contests, whatever its card and its libraries.
  const auto on_all_ranks = [&](bool holds) { return world_.minimum(holds ? 1 : 0) == 1; };
  const bool has_rivals = !own_attention.was_on() && has_plain_attention(definition.spec);
  const int64_t head_size = layer.model.hidden_size / layer.model.num_attention_heads;
  if (on_all_ranks(has_rivals && gpu.has_one_kernel_attention(head_size, layer.full_length))) {
    try_switch("attention's backward pass", "one kernel", &Tactics::one_kernel_attention, layer, tactics);
  }
  if (on_all_ranks(gpu.has_second_stream())) {
    try_switch("weight gradients' stream", "second stream", &Tactics::second_stream, layer, tactics);
  } else {
    log::info(
        "tuning: a second stream is not tried, since on this card cuBLASLt before CUDA 13.2 may go wrong with it");
  }
  if (on_all_ranks(has_rivals && gpu.has_cudnn())) report_on_cudnn(layer, tactics);
  return tactics;
}

void Tuner::withdraw_tactics(const LayerShape& layer, const std::string& reason) {
  store_.add({kAllTactics, layer.describe(), kPlainName, {{.name = kPlainName}, {.name = "tuned", .flaw = reason}}});
}

Tactics Tuner::choose_products(const LayerShape& layer, const ModelDefinition& definition,
                               const ModelOptions& options) {
  Arena dry;
  const ParameterStore parameters(dry, backend_, definition);
  Model model(dry, backend_, parameters, options);
  Tactics tactics;
  for (const TunedProduct& product :
       list_products(model.list_ops(layer.micro_batch), model.list_ops(options.limits.largest()),
                     backend_.traits().row_multiple)) {
    ProductContest contest(backend_, product, tactics);
    const size_t winner = referee_.decide(contest);
    if (winner != Contest::kPlain) tactics.products.push_back(contest.tactic_of(winner));
  }
  return tactics;
}

void Tuner::try_switch(const char* op, const char* name, bool Tactics::*field, const LayerShape& layer,
                       Tactics& tactics) {
  Tactics switched = tactics;
  switched.*field = true;
  TacticContest contest(backend_, op, layer, tactics, {name, switched});
  if (referee_.decide(contest) != Contest::kPlain) tactics = switched;
}

void Tuner::report_on_cudnn(const LayerShape& layer, const Tactics& tactics) {
  TacticContest contest(backend_, "attention", layer, tactics, {"cudnn", tactics, true});
  const Choice choice =
      referee_.time_only(contest, "its dropout draws other masks, so only attention=cudnn selects it");
  if (choice.candidates.size() < 2) return;
  const std::optional<double> ours = choice.candidates[0].microseconds;
  const std::optional<double> theirs = choice.candidates[1].microseconds;
  if (!ours || !theirs) {
    log::info("tuning: attention=cudnn could not be timed: {}", choice.candidates[1].flaw);
    return;
  }
  log::info("tuning: with attention=cudnn, a layer at length {} would take {:.1f}% {} time", layer.full_length,
            100 * std::abs(*theirs / *ours - 1), *theirs < *ours ? "less" : "more");
}

}  // namespace bert
