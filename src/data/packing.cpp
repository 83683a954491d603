#include "data/packing.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/errors.h"
#include "core/random.h"
#include "core/tensor.h"

namespace bert {
namespace {

// A radix sort, a byte of the id at a time. A comparison sort would cost more than all the rest of the loader.
void sort_rows_by_token(const std::vector<int32_t>& tokens, std::vector<int32_t>& rows) {
  rows.resize(tokens.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<int32_t> sorted(rows.size());
  const int64_t highest = tokens.empty() ? 0 : std::ranges::max(tokens);
  for (int shift = 0; highest >> shift != 0; shift += 8) {
    std::array<int32_t, 257> starts{};
    for (const int32_t token : tokens) ++starts[(token >> shift & 0xFF) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const int32_t row : rows) sorted[starts[tokens[row] >> shift & 0xFF]++] = row;
    rows.swap(sorted);
  }
}

void pack_tokens(std::span<const Sample> samples, const PackingRules& rules, PackedBatch& batch) {
  batch.offsets.assign(1, 0);
  batch.sequence_keys.clear();
  batch.max_length = 0;
  for (const Sample sample : samples) {
    batch.offsets.push_back(narrow<int32_t>(int64_t{batch.offsets.back()} + sample.length()));
    batch.sequence_keys.push_back(child_key(rules.step_key, sample.slot()));
    batch.max_length = std::max(batch.max_length, sample.length());
  }
  const int64_t real_rows = batch.offsets.back();
  const int64_t rows = round_up(real_rows, rules.row_multiple);
  batch.tokens.resize(real_rows);
  batch.positions.assign(rows, 0);
  batch.types.assign(rows, 0);
  batch.row_keys.assign(rows, 0);
  for (size_t index = 0; index < samples.size(); ++index) {
    const int32_t first = batch.offsets[index];
    std::ranges::copy(samples[index].tokens(), batch.tokens.begin() + first);
    std::ranges::copy(samples[index].types(), batch.types.begin() + first);
    for (int32_t position = 0; position < samples[index].length(); ++position) {
      batch.positions[first + position] = position;
      batch.row_keys[first + position] = child_key(batch.sequence_keys[index], position);
    }
  }
  sort_rows_by_token(batch.tokens, batch.rows_by_token);
  batch.tokens.resize(rows, PackedBatch::kFiller);
}

void pack_kept_rows(std::span<const Sample> samples, const PackingRules& rules, PackedBatch& batch) {
  batch.kept_rows.clear();
  batch.kept_row_keys.clear();
  batch.labels.clear();
  const auto keep = [&](int32_t row, int32_t label) {
    batch.kept_rows.push_back(row);
    batch.kept_row_keys.push_back(row == PackedBatch::kFiller ? 0 : batch.row_keys[row]);
    batch.labels.push_back(label);
  };
  const auto fill_up = [&] {
    while (std::ssize(batch.labels) % rules.row_multiple != 0) keep(PackedBatch::kFiller, PackedBatch::kFiller);
  };
  for (size_t index = 0; rules.sentence_task && index < samples.size(); ++index) {
    keep(batch.offsets[index], samples[index].sentence_label());
  }
  fill_up();
  batch.sentence_rows = std::ssize(batch.labels);
  for (size_t index = 0; index < samples.size(); ++index) {
    const Sample sample = samples[index];
    for (int32_t i = 0; i < sample.masked_count(); ++i) {
      keep(batch.offsets[index] + sample.masked_positions()[i], sample.masked_ids()[i]);
    }
  }
  fill_up();
}

}  // namespace

void pack(std::span<const Sample> samples, const PackingRules& rules, PackedBatch& batch) {
  pack_tokens(samples, rules, batch);
  pack_kept_rows(samples, rules, batch);
}

}  // namespace bert
