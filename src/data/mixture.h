// What a phase trains on: one source, or several that each have a share of the sequences. Every source is a stream with
// its own order and epochs, so the place in a mixture is a place in each of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/share_reader.h"

namespace bert {

// How far one source has been served, and all else that a resume needs to go on in the same order.
struct SourcePlace {
  // Whether its position says it all, as for data that was never one source among others.
  bool is_plain() const { return name.empty() && order_salt == 0 && window_blocks == SampleOrder::kWindowBlocks; }
  // From this place on. It has no batches yet.
  ReadingPlan reading(uint64_t phase_key) const {
    return {.order_key = phase_key ^ order_salt, .first_position = position, .window_blocks = window_blocks};
  }

  std::string name;
  uint64_t order_salt = 0;  // sets its order and masks apart from the other sources'
  int64_t window_blocks = SampleOrder::kWindowBlocks;
  int64_t position = 0;  // just after the last sample that was served
  int64_t sequences = 0;
  int64_t tokens = 0;
  double owed = 0;  // the sequences by which it lags behind its share

  bool operator==(const SourcePlace&) const = default;
};
using SourcePlaces = std::vector<SourcePlace>;

struct Mixture {
  struct Source {
    double passes_at(double position) const { return position / static_cast<double>(epoch_positions); }

    const SampleSource* samples = nullptr;  // must outlive the mixture
    int64_t epoch_positions = 0;            // gaps included
    std::string fingerprint;
    std::string name;  // empty for data that is given as plain paths
    double share = 1;
    std::string description;  // such as "14135 sequences in 2 shards"
  };

  bool has_names() const { return !sources.front().name.empty(); }
  std::vector<double> shares() const;
  // As a source's, with each source in its proportion.
  Samples typical_samples(int64_t places) const;
  // From 1. It is that of the source that has been gone through least often.
  int64_t epoch_at(const SourcePlaces& places) const;

  // Where a phase begins. The sources divide one source's window among them, so that memory hardly grows with their
  // number. A source that is alone has the order that it would have as plain paths.
  SourcePlaces first_places() const;
  // For each source, which of `earlier` it goes on from, or -1: the one that had its shards, or else its name.
  std::vector<int64_t> forerunners_in(const std::vector<Source>& earlier) const;

  std::vector<Source> sources;
};

}  // namespace bert
