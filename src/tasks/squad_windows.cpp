#include "tasks/squad_windows.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace bert {
namespace {

// The window in which a token has the most context on its shorter side.
const TokenRange* best_window_for(std::span<const TokenRange> windows, int64_t token) {
  return &*std::ranges::max_element(windows, {}, [&](const TokenRange& window) {
    return window.contains(token) ? 100 * std::min(token - window.first, window.end - 1 - token) + window.size() : -1;
  });
}

// Side 0 is the start and side 1 the end.
std::vector<int64_t> best_positions(const std::vector<double>& scores, int side, int64_t count) {
  std::vector<int64_t> positions(scores.size() / 2);
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, std::greater(), [&](int64_t position) { return scores[2 * position + side]; });
  positions.resize(std::min(std::ssize(positions), count));
  return positions;
}

}  // namespace

std::vector<TokenRange> cut_windows(int64_t tokens, int64_t room, int64_t stride) {
  std::vector<TokenRange> windows = {{0, std::min(room, tokens)}};
  while (windows.back().end < tokens) {
    const int64_t first = windows.back().first + std::min(room, stride);
    windows.push_back({first, std::min(first + room, tokens)});
  }
  return windows;
}

BestSpan find_best_span(std::span<const TokenRange> windows, std::span<const std::vector<double>> scores,
                        int64_t offset, const SquadOptions& options) {
  std::optional<TokenRange> best;
  double best_score = 0;
  double null_score = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < windows.size(); ++i) {
    null_score = std::min(null_score, scores[i][0] + scores[i][1]);
    const int64_t shift = windows[i].first - offset;  // from a position to its token
    const std::vector<int64_t> ends = best_positions(scores[i], 1, options.n_best_size);
    for (const int64_t start : best_positions(scores[i], 0, options.n_best_size)) {
      if (!windows[i].contains(start + shift) || best_window_for(windows, start + shift) != &windows[i]) continue;
      for (const int64_t last : ends) {
        if (!windows[i].contains(last + shift) || last < start || last - start >= options.max_answer_length) continue;
        const double score = scores[i][2 * start] + scores[i][2 * last + 1];
        if (best && score <= best_score) continue;
        best = {start + shift, last + shift + 1};
        best_score = score;
      }
    }
  }
  return {best, null_score - best_score};
}

}  // namespace bert
