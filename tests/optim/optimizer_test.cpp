#include "optim/optimizer.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <string>

#include "tests/support/rig.h"

namespace bert::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

// Sizes on both sides of a vector and of a chunk, with gaps between some.
const std::vector<OptimizedTensor> kTensors = {
    {0, 1, true}, {1, 37, false}, {128, 40'001, true}, {40'129, 16'384, true}, {56'576, 15, false}};
constexpr int64_t kFlatSize = 56'704;

Parameter take_steps(Rig& rig, const OptimizerConfig& config, double gradient_size, double loss_scale = 1) {
  const Parameter flat = rig.parameter(kFlatSize, 1, 0.05);
  Planned<Optimizer> optimizer(rig.backend, config, flat, kTensors);
  optimizer->train_only(kTensors);
  optimizer->zero_moments();
  Values norms;
  for (int step = 1; step <= 3; ++step) {
    upload(rig.backend, flat.grad, rig.draw(kFlatSize, gradient_size * loss_scale));
    norms.push_back(optimizer->step(step, 0.1, loss_scale));
  }
  rig.record("norms", rig.filled(DType::f64, 3, 1, norms));
  rig.record("weights", flat.master);
  rig.record("first moment", optimizer->first_moment());
  rig.record("second moment", optimizer->second_moment());
  return flat;
}

class Updates : public OnEveryDevice {};
BERT_TEST_ON_EVERY_DEVICE(Updates);

TEST_P(Updates, MatchTheReference) {
  using Kind = OptimizerConfig::Kind;
  TestDevice device = GetParam();
  device.tolerance = kFp32Tolerance;  // whatever the activations' precision
  const std::vector<OptimizerConfig> configs = {
      {}, {.kind = Kind::adamw}, {.weight_decay = 0}, {.max_grad_norm = 0}, {.bias_correction = false}};
  for (const OptimizerConfig& config : configs) {
    for (const double gradient_size : {1e-3, 1.0}) {  // below and above the clipping norm
      expect_like_reference(device, [&](Rig& rig) { take_steps(rig, config, gradient_size); });
    }
  }
  expect_like_reference(device, [&](Rig& rig) { take_steps(rig, {}, 1e-3, 1024); });
}

// Weights {3, 4} that decay, {1} that does not, and {0, 0} that decay.
Values one_step(Backend& backend, const OptimizerConfig& config, const Values& gradient, double& norm) {
  Rig rig(backend);
  const Parameter flat = rig.parameter(5, 1);
  upload(backend, flat.master, {3, 4, 1, 0, 0});
  upload(backend, flat.grad, gradient);
  const std::vector<OptimizedTensor> tensors = {{0, 2, true}, {2, 1, false}, {3, 2, true}};
  Planned<Optimizer> optimizer(backend, config, flat, tensors);
  optimizer->train_only(tensors);
  optimizer->zero_moments();
  norm = optimizer->step(1, 0.1);
  return download(backend, flat.master);
}

TEST_P(Updates, MatchAStepWorkedOutByFormula) {
  // The first Adam direction is the gradient's sign. With decay 0.5 the first tensor's is {2.5, 1}.
  const double ratio = 5 / std::sqrt(7.25);
  const Values gradient = {2, -1, 4, 2, 0};
  OptimizerConfig config{.epsilon = 1e-12, .weight_decay = 0.5};
  double norm = 0;
  EXPECT_THAT(one_step(*GetParam().open(), config, gradient, norm),
              Pointwise(DoubleNear(1e-6), Values{3 - 0.25 * ratio, 4 - 0.1 * ratio, 0.9, -0.1, 0}));
  EXPECT_DOUBLE_EQ(norm, 5);
  config.kind = OptimizerConfig::Kind::adamw;
  EXPECT_THAT(one_step(*GetParam().open(), config, gradient, norm),
              Pointwise(DoubleNear(1e-6), Values{2.75, 3.9, 0.9, -0.1, 0}));
}

// The decay cancels the gradient exactly, so the trust ratio would be infinite.
TEST_P(Updates, LeaveATensorWhoseDirectionIsZero) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  const std::vector<OptimizedTensor> tensors = {{0, 1, true}};
  const OptimizerConfig config{.beta1 = 0, .beta2 = 0, .epsilon = 1e-12, .weight_decay = 0.5};
  Rig rig(*backend);
  const Parameter flat = rig.parameter(1, 1);
  upload(*backend, flat.master, {2});
  upload(*backend, flat.grad, {-1});
  Planned<Optimizer> optimizer(*backend, config, flat, tensors);
  optimizer->train_only(tensors);
  optimizer->zero_moments();
  optimizer->step(1, 0.1);
  EXPECT_EQ(download(*backend, flat.master), Values{2});
}

TEST_P(Updates, LeaveTheWorkingWeightsAsARefreshWould) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  Rig rig(*backend);
  const Parameter flat = take_steps(rig, {}, 1);
  const Values updated = download(*backend, flat.working);
  backend->refresh_weights(flat);
  EXPECT_EQ(updated, download(*backend, flat.working));
}

// A sound step comes first, so that the moments and the step sizes are not 0.
TEST_P(Updates, ChangeNothingOnANonFiniteGradient) {
  const std::unique_ptr<Backend> backend = GetParam().open();
  const std::vector<OptimizedTensor> tensors = {{0, 37, true}, {37, 3, false}};
  const OptimizerConfig config;
  Rig rig(*backend);
  const Parameter flat = rig.parameter(40, 1);
  Planned<Optimizer> optimizer(*backend, config, flat, tensors);
  optimizer->train_only(tensors);
  optimizer->zero_moments();
  ASSERT_TRUE(std::isfinite(optimizer->step(1, 0.1)));
  const auto state = [&] {
    return std::map<std::string, Values>{{"weights", download(*backend, flat.master)},
                                         {"working weights", download(*backend, flat.working)},
                                         {"first moment", download(*backend, optimizer->first_moment())},
                                         {"second moment", download(*backend, optimizer->second_moment())}};
  };
  const auto before = state();
  for (const double bad : {INFINITY, -INFINITY, NAN}) {
    Values gradient = rig.draw(40);
    gradient.back() = bad;
    upload(*backend, flat.grad, gradient);
    EXPECT_FALSE(std::isfinite(optimizer->step(2, 0.1)));
    EXPECT_EQ(state(), before) << bad;
  }
}

TEST(Optimizer, GivesTheSameBitsOnAnyVectorWidthAndThreadCount) {
  const auto weights_on = [](Backend& backend) {
    Rig rig(backend);
    take_steps(rig, {}, 1);
    return rig.results().at("weights").values;
  };
  const Values expected = weights_on(*open_cpu(1));
  EXPECT_EQ(weights_on(*open_cpu(5)), expected);
  for (const TestDevice& device : cpu_devices()) {
    EXPECT_EQ(weights_on(*device.open()), expected) << device.name;
  }
  use_best_instructions();
}

}  // namespace
}  // namespace bert::testing
