#include "optim/optimizer.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <string>

#include "tests/support/rig.h"

namespace bert::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

constexpr auto kStableAdamW = OptimizerConfig::Kind::stable_adamw;

// Sizes on both sides of a vector and of a chunk, with gaps between some.
const std::vector<OptimizedTensor> kTensors = {
    {0, 1, true}, {1, 37, false}, {128, 40'001, true}, {40'129, 16'384, true}, {56'576, 15, false}};
constexpr int64_t kFlatSize = 56'704;

Parameter take_steps(Rig& rig, const OptimizerConfig& config, double gradient_size, double loss_scale = 1) {
  const Parameter flat = rig.parameter(kFlatSize, 1, 0.05);
  Planned<Optimizer> optimizer(rig.backend, config, flat, kTensors);
  optimizer->train_only(kTensors);
  optimizer->zero_moments();
  optimizer->set_peak_rate(0.2);
  Values norms;
  for (int step = 1; step <= 3; ++step) {
    // StableAdamW shortens a step only if the gradient has grown.
    const double growth = config.kind == kStableAdamW ? step * step : 1;
    upload(rig.backend, flat.grad, rig.draw(kFlatSize, growth * gradient_size * loss_scale));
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
  const std::vector<OptimizerConfig> configs = {{},
                                                {.kind = Kind::adamw},
                                                {.weight_decay = 0},
                                                {.max_grad_norm = 0},
                                                {.bias_correction = false},
                                                {.kind = kStableAdamW}};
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
  optimizer->set_peak_rate(0.1);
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
  for (const OptimizerConfig& config : {OptimizerConfig{}, {.kind = kStableAdamW}}) {
    const Parameter flat = take_steps(rig, config, 1);
    const Values updated = download(*backend, flat.working);
    backend->refresh_weights(flat);
    EXPECT_EQ(updated, download(*backend, flat.working));
  }
}

// A sound step comes first, so that the moments and the step sizes are not 0.
void expect_no_change_on_a_non_finite_gradient(const TestDevice& device, const OptimizerConfig& config) {
  const std::unique_ptr<Backend> backend = device.open();
  const std::vector<OptimizedTensor> tensors = {{0, 37, true}, {37, 3, false}};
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

TEST_P(Updates, ChangeNothingOnANonFiniteGradient) {
  expect_no_change_on_a_non_finite_gradient(GetParam(), {});
  expect_no_change_on_a_non_finite_gradient(GetParam(), {.kind = kStableAdamW});
}

// StableAdamW in fp64, from the config's own values. It shares no code with the back ends or their reference.
struct PlainStableAdamW {
  // `gradient` is laid out as the weights are. Returns the least of the tensors' rates.
  double step(int count, double rate, const Values& gradient) {
    double squares = 0;
    for (const OptimizedTensor& tensor : tensors) {
      for (int64_t i = tensor.offset; i < tensor.offset + tensor.size; ++i) squares += gradient[i] * gradient[i];
    }
    const double clip = config.max_grad_norm > 0 ? std::min(1.0, config.max_grad_norm / std::sqrt(squares)) : 1;
    const auto corrected = [&](double moment, double beta) {
      return config.bias_correction ? moment / (1 - std::pow(beta, count)) : moment;
    };
    double least_rate = rate;
    for (const OptimizedTensor& tensor : tensors) {
      double mean = 0;
      for (int64_t i = tensor.offset; i < tensor.offset + tensor.size; ++i) {
        const double g = clip * gradient[i];
        m[i] = std::lerp(g, m[i], config.beta1);
        v[i] = std::lerp(g * g, v[i], config.beta2);
        mean += g * g / std::max(corrected(v[i], config.beta2), config.epsilon * config.epsilon) / tensor.size;
      }
      const double own_rate = rate / std::max(1.0, std::sqrt(mean));
      const double kept = tensor.decays && peak_rate > 0 ? 1 - config.weight_decay * own_rate / peak_rate : 1;
      for (int64_t i = tensor.offset; i < tensor.offset + tensor.size; ++i) {
        const double spread = std::sqrt(corrected(v[i], config.beta2)) + config.epsilon;
        weights[i] = weights[i] * kept - own_rate * corrected(m[i], config.beta1) / spread;
      }
      least_rate = std::min(least_rate, own_rate);
    }
    return least_rate;
  }

  OptimizerConfig config;
  std::vector<OptimizedTensor> tensors;
  double peak_rate;
  Values weights;
  Values m = Values(weights.size());
  Values v = Values(weights.size());
};

struct StableCase {
  const char* name;
  OptimizerConfig config;
  double loss_scale = 1;
  double peak_rate = 0.02;
};

TEST_P(Updates, OfStableAdamWMatchAPlainOneInFp64) {
  // 256 frozen weights come before the third tensor. Half of them have a gradient, and none has a moment.
  const std::vector<OptimizedTensor> tensors = {
      {0, 1, true}, {1, 37, false}, {384, 17'001, true, {128, 256}}, {17'408, 300, true, {128, 256}}};
  constexpr int64_t kWeights = 17'792;
  constexpr double kRate = 0.01;
  const std::unique_ptr<Backend> backend = GetParam().open();
  for (StableCase each : {StableCase{"plain", {.beta2 = 0.98, .max_grad_norm = 0}},
                          {"clipped at the jump", {.max_grad_norm = 2}},
                          {"clipped and scaled", {.max_grad_norm = 2}, 1024},
                          {"scaled", {.max_grad_norm = 0}, 1024},
                          {"uncorrected", {.bias_correction = false}},
                          {"epsilon above most gradients", {.epsilon = 4e-3, .max_grad_norm = 0}},
                          {"epsilon whose square vanishes", {.epsilon = 1e-30, .max_grad_norm = 0}},
                          {"no peak rate", {.max_grad_norm = 0}, 1, 0}}) {
    SCOPED_TRACE(each.name);
    each.config.kind = kStableAdamW;
    Rig rig(*backend);
    Parameter flat = rig.parameter(kWeights, 1, 0.05);
    flat.grad = flat.grad.first_rows(kWeights - 128);
    Planned<Optimizer> optimizer(*backend, each.config, flat, tensors);
    optimizer->train_only(tensors);
    optimizer->set_peak_rate(each.peak_rate);
    optimizer->zero_moments();
    PlainStableAdamW plain{each.config, tensors, each.peak_rate, download(*backend, flat.master)};
    double least_rate = kRate;
    int count = 0;
    // The jump at the fourth step is what the optimizer guards against. The last tensor's gradient never jumps.
    for (const double size : {1e-3, 1e-3, 1e-3, 1e-1, 1e-3}) {
      Values gradient = rig.draw(tensors.back().offset, size);
      std::ranges::copy(rig.draw(kWeights - tensors.back().offset, 1e-3), std::back_inserter(gradient));
      gradient[400] = 0;  // as for a word that never occurs
      least_rate = std::min(least_rate, plain.step(++count, kRate, gradient));
      gradient.erase(gradient.begin() + 128, gradient.begin() + 256);
      for (double& value : gradient) value *= each.loss_scale;
      upload(*backend, flat.grad, gradient);
      optimizer->step(count, kRate, each.loss_scale);
    }
    EXPECT_LT(least_rate, 0.55 * kRate);
    EXPECT_THAT(download(*backend, flat.master), Pointwise(DoubleNear(1e-7), plain.weights));
  }
}

TEST_P(Updates, OfStableAdamWMatchAStepWorkedOutByFormula) {
  // Uncorrected, the first moments are g / 2 and g^2 / 4. Adam's direction is then the gradient's sign, and each
  // relative square is 4, or 0 for no gradient. The rate is the peak rate, and is halved in the first two tensors.
  const OptimizerConfig config{kStableAdamW, 0.5, 0.75, 1e-12, 0.5, 0, false};
  double norm = 0;
  EXPECT_THAT(one_step(*GetParam().open(), config, {2, -1, 4, 2, 0}, norm),
              Pointwise(DoubleNear(1e-6), Values{2.2, 3.05, 0.95, -0.1 / std::sqrt(2), 0}));
  EXPECT_DOUBLE_EQ(norm, 5);
}

TEST(Optimizer, GivesTheSameBitsOnAnyVectorWidthAndThreadCount) {
  for (const OptimizerConfig& config :
       {OptimizerConfig{}, {.kind = kStableAdamW}, {.kind = kStableAdamW, .max_grad_norm = 0}}) {
    const auto weights_on = [&](Backend& backend) {
      Rig rig(backend);
      take_steps(rig, config, 1);
      return rig.results().at("weights").values;
    };
    const Values expected = weights_on(*open_cpu(1));
    EXPECT_EQ(weights_on(*open_cpu(5)), expected);
    for (const TestDevice& device : cpu_devices()) {
      EXPECT_EQ(weights_on(*device.open()), expected) << device.name;
    }
    use_best_instructions();
  }
}

}  // namespace
}  // namespace bert::testing
