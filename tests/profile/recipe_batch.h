// A batch of random tokens, masked as a published recipe's are.
#pragma once

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "data/packing.h"
#include "model/model_spec.h"

namespace bert {

// BERT masks 20 of 128 and 80 of 512. ModernBERT, which has no sentence task, masks 30%.
inline int64_t masked_count(const ModelSpec& spec, int64_t length) {
  return spec.heads.has_sentence_task() ? length * 20 / 128 : length * 3 / 10;
}

inline PackedBatch recipe_batch(const ModelSpec& spec, const std::vector<int32_t>& lengths, int64_t row_multiple) {
  constexpr int32_t kMaskToken = 103;  // one token on so many rows decides the time of the embeddings' backward
  std::mt19937 random(1);
  Samples samples;
  for (const int32_t length : lengths) {
    std::vector<int32_t> tokens(length), types(length), positions, ids;
    for (int32_t& token : tokens) token = narrow<int32_t>(1 + random() % (spec.vocab_size - 1));
    std::fill(types.begin() + length / 2, types.end(), 1);
    for (int32_t i = 0; i < masked_count(spec, length); ++i) {
      positions.push_back(1 + (spec.heads.has_sentence_task() ? 6 : 3) * i);
      ids.push_back(std::exchange(tokens[positions.back()], kMaskToken));
    }
    samples.add(tokens, types, positions, ids, 0);
  }
  std::vector<Sample> views;
  views.reserve(lengths.size());
  for (int64_t i = 0; i < samples.size(); ++i) views.push_back(samples[i]);
  PackedBatch batch;
  pack(views, {.sentence_task = spec.heads.has_sentence_task(), .row_multiple = row_multiple}, batch);
  return batch;
}

}  // namespace bert
