#include "data/mixture.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/files.h"

namespace bert {
namespace {

constexpr int64_t kFewestWindowBlocks = 2;
constexpr double kTypicalSamples = 4096;

}  // namespace

std::vector<double> Mixture::shares() const {
  std::vector<double> shares(sources.size());
  std::ranges::transform(sources, shares.begin(), &Source::share);
  return shares;
}

Samples Mixture::typical_samples(int64_t places) const {
  if (sources.size() == 1) return sources.front().samples->typical_samples(places);
  Samples mixed;
  for (const Source& source : sources) {
    const int64_t wanted = std::llround(source.share * kTypicalSamples);
    if (wanted == 0) continue;
    const Samples own = source.samples->typical_samples(std::llround(std::ceil(source.share * places)));
    for (int64_t i = 0; i < wanted; ++i) mixed.add(own[i * own.size() / wanted], 0);
  }
  return mixed;
}

int64_t Mixture::epoch_at(const SourcePlaces& places) const {
  int64_t finished = std::numeric_limits<int64_t>::max();
  for (size_t i = 0; i < sources.size(); ++i) {
    finished = std::min(finished, places[i].position / sources[i].epoch_positions);
  }
  return finished + 1;
}

SourcePlaces Mixture::first_places() const {
  if (sources.size() == 1) return {{.name = sources.front().name}};
  SourcePlaces places;
  for (const Source& source : sources) {
    const auto blocks = static_cast<int64_t>(source.share * SampleOrder::kWindowBlocks);
    places.push_back({.name = source.name,
                      .order_salt = std::stoull(checksum_of(source.name), nullptr, 16),
                      .window_blocks = std::max(kFewestWindowBlocks, blocks)});
  }
  return places;
}

std::vector<int64_t> Mixture::forerunners_in(const std::vector<Source>& earlier) const {
  std::vector<int64_t> forerunners(sources.size(), -1);
  std::vector<bool> is_taken(earlier.size());
  const auto pair_up = [&](const auto& is_same) {
    for (size_t i = 0; i < sources.size(); ++i) {
      for (int64_t old = 0; old < std::ssize(earlier) && forerunners[i] < 0; ++old) {
        if (is_taken[old] || !is_same(sources[i], earlier[old])) continue;
        forerunners[i] = old;
        is_taken[old] = true;
      }
    }
  };
  pair_up(
      [](const Source& now, const Source& old) { return now.fingerprint == old.fingerprint && now.name == old.name; });
  pair_up([](const Source& now, const Source& old) { return now.fingerprint == old.fingerprint; });
  pair_up([](const Source& now, const Source& old) { return now.name == old.name; });
  return forerunners;
}

}  // namespace bert
