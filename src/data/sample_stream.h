// The endless sequence of samples that one source gives. A resume seeks to the position that its checkpoint has, and
// reads on. A phase with several sources has a stream for each; see data/mixture.h.
//
// A source that cannot count its samples without reading them reserves more positions than it needs. Those that stay
// empty are gaps, which a batch passes over.
#pragma once

#include <cstdint>
#include <memory>

#include "data/sample_order.h"
#include "data/samples.h"

namespace bert {

struct StreamOptions {
  uint64_t order_key = 0;    // with window_blocks it decides the sample at each position, on any number of ranks
  int64_t end_position = 0;  // nothing from here on will be asked for, so it need not be read ahead
  int rank = 0;
  int ranks = 1;
  int64_t window_blocks = SampleOrder::kWindowBlocks;  // the most that are shuffled together
};

// One rank's view of the sequence. Each sample is read by exactly one rank, which need not be the one that computes it.
class SampleStream {
 public:
  virtual ~SampleStream() = default;

  // It takes no longer for a late position than for an early one.
  virtual void seek(int64_t position) = 0;
  // Moves on by `count` positions, which take the slots from `first_slot` on. Adds this rank's samples to `share`.
  virtual void read(int32_t count, int32_t first_slot, Samples& share) = 0;
  // Does a little of the reading that a later call will need. Returns false if there is none. A fault waits for that
  // call.
  virtual bool read_ahead() = 0;
};

class SampleSource {
 public:
  virtual ~SampleSource() = default;

  // The stream starts at position 0. The source must outlive it, and any thread may use it.
  virtual std::unique_ptr<SampleStream> open_stream(const StreamOptions& options) const = 0;
  // Samples from up to this many places, to judge their lengths by. They are the same on every call.
  virtual Samples typical_samples(int64_t places) const = 0;
  virtual bool has_gaps() const { return false; }
};

}  // namespace bert
