// From what a config or a checkpoint says of a micro-batch's size, to the limits that memory is planned for.
#pragma once

#include <cstdint>
#include <string>

#include "config/config.h"
#include "core/packed_batch.h"

namespace bert {

// Two bounds, of which one may be 0 and so absent.
struct MicroBatchSize {
  // The phase's own two keys. Where both are auto, it is enough for the device's full speed.
  static MicroBatchSize asked_for(const PhaseConfig& phase, const DeviceTraits& traits, int64_t length);

  int64_t full_rows(int64_t length) const;
  // With room for that many full rows, in place of its own.
  MicroBatchSize with_full_rows(int64_t rows, int64_t length) const;
  // No larger than one of `ranks` needs for its share of the batch.
  MicroBatchSize within_share(const BatchSize& batch, int ranks, int64_t length) const;
  // `limits` are a task's, which has no say in the size.
  BatchLimits applied_to(BatchLimits limits) const;

  int64_t sequences = 0;
  int64_t tokens = 0;
};

// Such as "16", or "16 full rows (2048 tokens in up to 128 sequences)".
std::string describe_size(const BatchLimits& limits);

}  // namespace bert
