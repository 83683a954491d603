#include "checkpoint/saver.h"

#include <algorithm>

#include "checkpoint/retention.h"
#include "core/log.h"
#include "core/memory.h"
#include "core/progress.h"
#include "core/stopwatch.h"

namespace bert {
namespace {

constexpr double kAssumedBytesPerSecond = 200e6;

std::string checksum_on_device(Backend& backend, const Tensor& flat) {
  Checksum checksum;
  std::vector<float> buffer(std::min<int64_t>(flat.size(), 1 << 20));
  for (int64_t first = 0; first < flat.size(); first += std::ssize(buffer)) {
    const Tensor piece = flat.view(first, std::min(std::ssize(buffer), flat.size() - first), 1);
    backend.download(buffer.data(), piece);
    checksum.add(buffer.data(), piece.bytes());
  }
  return checksum.hex();
}

}  // namespace

Saver::Saver(const World& world, const Config& config, const Replica& replica, std::function<CheckpointNotes()> notes,
             int64_t spare_bytes)
    : world_(world),
      config_(config),
      backend_(replica.parameters.backend()),
      live_(CheckpointTensors::of(replica)),
      notes_(std::move(notes)),
      spare_bytes_(spare_bytes),
      write_seconds_(static_cast<double>(live_.bytes()) / kAssumedBytesPerSecond) {
  world.on_root([&] { keep_ = settle_checkpoint_limit(config); });
}

void Saver::prepare(const TrainerState& state) {
  wait();
  if (world_.size() == 1) return;
  const std::vector<std::string> checksums = world_.gather(checksum_on_device(backend_, live_.weights));
  const size_t odd =
      std::ranges::find_if(checksums, [&](const std::string& sum) { return sum != checksums[0]; }) - checksums.begin();
  if (odd == checksums.size()) return;
  const std::vector<std::string> hosts = world_.gather(world_.host());
  throw SharedError(
      ExitStatus::failure,
      fmt::format("at step {} the weights of rank {} on {} differ from those of rank 0 on {}, so they were not saved. "
                  "A GPU, its memory or the network corrupts data: run bert_doctor on these hosts, then resume",
                  state.step, odd, hosts[odd], hosts[0]));
}

double Saver::write(const CheckpointTensors& values, const TrainerState& state, const CheckpointNotes& notes) const {
  const Stopwatch watch;
  const Path path = save_checkpoint(config_, values, state, notes, keep_);
  log::info("saved {} in {:.1f} s", path.string(), watch.seconds());
  return watch.seconds();
}

void Saver::save_now(const TrainerState& state) {
  prepare(state);
  world_.on_root([&] { write_seconds_ = write(live_, state, notes_()); });
}

void Saver::save_in_background(const TrainerState& state) {
  prepare(state);
  world_.on_root([&] {
    if (!copy_ && live_.bytes() <= spare_bytes_) copy_ = map_memory(live_.bytes());
    if (!copy_) {
      write_seconds_ = write(live_, state, notes_());
      return;
    }
    CheckpointTensors copied = live_;
    copied.device = nullptr;
    for (auto* next = static_cast<float*>(copy_.get());
         Tensor * tensor : {&copied.weights, &copied.first_moment, &copied.second_moment}) {
      backend_.download(next, *tensor);
      tensor->data = std::exchange(next, next + tensor->size());
    }
    writing_ =
        std::async(std::launch::async, [this, copied, state, notes = notes_()] { return write(copied, state, notes); });
  });
}

void Saver::poll() {
  world_.on_root([&] {
    if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
      write_seconds_ = writing_.get();
  });
}

void Saver::wait() {
  progress::enter("saving");
  world_.on_root([&] {
    if (writing_.valid()) write_seconds_ = writing_.get();
  });
}

}  // namespace bert
