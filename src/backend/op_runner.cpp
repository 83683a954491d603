#include "backend/op_runner.h"

#include <algorithm>
#include <cmath>

#include "backend/host_copy.h"
#include "core/errors.h"
#include "core/progress.h"

namespace bert {
namespace {

struct Results {
  const char* op_name;
  Tensor forward;
  Tensor backward;
};

Results results_of(const Embed& op) { return {"embed", op.output.value, op.norm.gain.grad}; }
Results results_of(const Linear& op) { return {"linear", op.output.value, op.input.grad}; }
Results results_of(const Attention& op) { return {"attention", op.output.value, op.qkv.grad}; }
Results results_of(const AddNorm& op) { return {"add_norm", op.output.value, op.input.grad}; }
Results results_of(const ResidualNorm& op) { return {"residual_norm", op.output.value, op.stream.grad}; }
Results results_of(const Gate& op) { return {"gate", op.output.value, op.input.grad}; }
Results results_of(const MeanRows& op) { return {"mean_rows", op.output.value, op.input.grad}; }
Results results_of(const GatherRows& op) { return {"gather_rows", op.output.value, op.input.grad}; }
Results results_of(const Classify& op) { return {"classify", op.totals, op.input.grad}; }
Results results_of(const Drop& op) { return {"drop", op.output.value, op.input.grad}; }
Results results_of(const SpanLoss& op) { return {"span_loss", op.total, op.scores.grad}; }
Results results_of(const SquaredError& op) { return {"squared_error", op.total, op.scores.grad}; }
Results results_of(const SigmoidLoss& op) { return {"sigmoid_loss", op.totals, op.scores.grad}; }

bool is_backward_at_once(const Op& op) {
  const auto* classify = std::get_if<Classify>(&op);
  return classify != nullptr && classify->backward_at_once;
}

}  // namespace

void require_finite_result(Backend& backend, const Tensor& result, const std::string& place) {
  if (std::ranges::all_of(download(backend, result), [](double value) { return std::isfinite(value); })) return;
  throw Error(
      ExitStatus::diverged,
      fmt::format("the first non-finite value comes from {}. Lower learning_rate or lengthen the warm-up", place));
}

void OpRunner::forward(std::span<const Op> ops, const std::string& stage) const {
  const ProfiledRange range(backend_, stage.c_str());
  for (size_t index = 0; index < ops.size(); ++index) {
    backend_.forward(ops[index]);
    report(ops, index, Direction::forward, stage);
    if (!is_backward_at_once(ops[index])) continue;
    backend_.backward(ops[index]);
    report(ops, index, Direction::backward, stage);
  }
}

void OpRunner::backward(std::span<const Op> ops, const std::string& stage) const {
  const ProfiledRange range(backend_, stage.c_str());
  for (size_t index = ops.size(); index-- > 0;) {
    if (is_backward_at_once(ops[index])) continue;
    backend_.backward(ops[index]);
    report(ops, index, Direction::backward, stage);
  }
}

void OpRunner::report(std::span<const Op> ops, size_t index, Direction direction, const std::string& stage) const {
  progress::tick();
  if (!observer_) return;
  const Results results = std::visit([](const auto& op) { return results_of(op); }, ops[index]);
  const bool is_forward = direction == Direction::forward;
  observer_(backend_, is_forward ? results.forward : results.backward,
            fmt::format("{}, op {} of {} ({}), in the {} pass", stage, index + 1, ops.size(), results.op_name,
                        is_forward ? "forward" : "backward"));
}

}  // namespace bert
