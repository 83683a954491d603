// Lets tests share a GPU's back ends, which are slow to open. Each virtual call of Backend must be forwarded here.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "backend/backend.h"
#include "backend/tunable.h"

namespace bert::testing {

using IdleBackends = std::vector<std::unique_ptr<Backend>>;

// Takes a back end from a list, undoes what the last test set on it, and puts it back when destroyed.
class LentBackend final : public Backend {
 public:
  explicit LentBackend(IdleBackends& idle) : idle_(idle), lent_(std::move(idle.back())) {
    idle.pop_back();
    lent_->use_scratch({});
    if (Tunable* tunable = lent_->tunable()) {
      tunable->use_tactics({});
      tunable->switch_to_cudnn(false);
    }
  }
  ~LentBackend() override { idle_.push_back(std::move(lent_)); }

  const DeviceTraits& traits() const override { return lent_->traits(); }
  std::shared_ptr<void> allocate(int64_t bytes) override { return lent_->allocate(bytes); }
  void upload(const Tensor& destination, const void* source) override { lent_->upload(destination, source); }
  void download(void* destination, const Tensor& source) override { lent_->download(destination, source); }
  void zero(const Tensor& tensor) override { lent_->zero(tensor); }
  void synchronize() override { lent_->synchronize(); }
  int64_t scratch_bytes(const ScratchShape& shape) const override { return lent_->scratch_bytes(shape); }
  void use_scratch(const Tensor& scratch) override { lent_->use_scratch(scratch); }
  void forward(const Op& op) override { lent_->forward(op); }
  void backward(const Op& op) override { lent_->backward(op); }
  void reactivate(const Linear& op) override { lent_->reactivate(op); }
  void update(const Update& op) override { lent_->update(op); }
  void refresh_weights(const Parameter& flat) override { lent_->refresh_weights(flat); }
  void add_exactly(const ExactSum& op) override { lent_->add_exactly(op); }
  void round_sums(const ExactSum& op) override { lent_->round_sums(op); }
  std::unique_ptr<DeviceTimer> make_timer() override { return lent_->make_timer(); }
  Tunable* tunable() override { return lent_->tunable(); }
  void begin_range(const char* name) override { lent_->begin_range(name); }
  void end_range() override { lent_->end_range(); }

 private:
  IdleBackends& idle_;
  std::unique_ptr<Backend> lent_;
};

}  // namespace bert::testing
