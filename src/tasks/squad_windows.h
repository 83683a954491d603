// How a question and its context become sequences, and their scores an answer. The rules are those of Google's BERT.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tasks/squad_marks.h"

namespace bert {

struct SquadOptions {
  int64_t doc_stride = 128;  // from one window's start to the next
  int64_t max_query_length = 64;
  int64_t max_answer_length = 30;
  int64_t n_best_size = 20;  // the starts and the ends that are tried in a window
  double null_threshold = 0;
  std::optional<bool> has_unanswerable;  // for eval_data; without it, the files tell
  std::optional<SquadScorer> scorer;     // without it, the language tells
};

// Some of a context's tokens.
struct TokenRange {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
  bool contains(int64_t token) const { return token >= first && token < end; }
  bool contains(const TokenRange& other) const { return other.first >= first && other.end <= end; }
  bool operator==(const TokenRange&) const = default;
};

// At least one, even for no tokens.
std::vector<TokenRange> cut_windows(int64_t tokens, int64_t room, int64_t stride);

struct BestSpan {
  std::optional<TokenRange> tokens;
  double null_odds = 0;
};

// `scores` has a start's and an end's for each position of each window's sequence, whose context begins at `offset`.
BestSpan find_best_span(std::span<const TokenRange> windows, std::span<const std::vector<double>> scores,
                        int64_t offset, const SquadOptions& options);

}  // namespace bert
