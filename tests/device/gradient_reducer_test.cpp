#include "device/gradient_reducer.h"

#include <gmock/gmock.h>

namespace bert {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

struct RecordingCommunicator final : Communicator {
  void start_sum(const Tensor& tensor) override { buckets.emplace_back(tensor.as<float>() - memory, tensor.size()); }
  void finish_sums() override { ++finishes; }
  double take_wait_seconds() override { return 0; }
  void broadcast(const Tensor& /*tensor*/) override { ADD_FAILURE(); }

  float memory[25] = {};
  std::vector<std::pair<int64_t, int64_t>> buckets;
  int finishes = 0;
};

TEST(GradientReducer, SendsTheSameBucketsWithOrWithoutWork) {
  RecordingCommunicator communicator;
  GradientReducer reducer(communicator, {communicator.memory, DType::f32, 25, 1}, 10);
  reducer.complete_from(16);
  EXPECT_TRUE(communicator.buckets.empty());
  reducer.complete_from(6);
  EXPECT_THAT(communicator.buckets, ElementsAre(Pair(15, 10)));
  reducer.finish();
  const auto busy = std::exchange(communicator.buckets, {});
  EXPECT_THAT(busy, ElementsAre(Pair(15, 10), Pair(5, 10), Pair(0, 5)));
  reducer.finish();
  EXPECT_EQ(communicator.buckets, busy);
  EXPECT_EQ(communicator.finishes, 2);
}

}  // namespace
}  // namespace bert
