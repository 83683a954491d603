#include "data/row_shard.h"

#include <fmt/ranges.h>

#include "core/tensor.h"
#include "data/pair_shard.h"
#include "data/row_checker.h"
#include "data/row_datasets.h"
#include "data/token_shard.h"

namespace bert {
namespace {

constexpr int64_t kMaxWidth = 1 << 20;
constexpr int64_t kMaxRows = int64_t{1} << 32;
constexpr int64_t kRaggedWidth = 512;  // MLPerf's, for the size of a block

using Shape = std::vector<int64_t>;

ShardLayout layout_of(const Hdf5File& file) {
  if (is_pair_shard(file) && !file.has(kMaskedPositions)) return ShardLayout::pairs;
  if (file.has(kPackedLengths)) return ShardLayout::packed;
  if (file.has(kAttentionMask) && !file.has(kMaskedPositions)) return ShardLayout::unmasked;
  return file.has(kTokens) && file.is_ragged(kTokens) ? ShardLayout::ragged : ShardLayout::padded;
}

class ShapeChecker {
 public:
  explicit ShapeChecker(const Hdf5File& file) : file_(file) {}

  // Returns the shape, if `holds` for it.
  template <class Holds>
  Shape require(const char* name, bool ragged, const std::string& expected, const Holds& holds) const {
    if (!file_.has(name)) {
      reject("{} has no dataset {}. Use shards in one of the layouts of docs/formats.md{}", file_.path().string(), name,
             name == kLabels ? ", or set the phase's sentence_task to none" : "");
    }
    Shape shape = file_.shape(name, ragged);
    if (holds(shape)) return shape;
    reject("{}: {} has shape {}, where {} is expected. Make the shard again", file_.path().string(), name, shape,
           expected);
  }

  void require(const char* name, bool ragged, const Shape& expected) const {
    require(name, ragged, fmt::format("{}", expected), [&](const Shape& shape) { return shape == expected; });
  }

 private:
  const Hdf5File& file_;
};

bool is_matrix(const Shape& shape) {
  return shape.size() == 2 && shape[0] >= 0 && shape[0] <= kMaxRows && shape[1] > 0 && shape[1] <= kMaxWidth;
}

// A dataset that is not needed gives empty rows.
Table read_if(bool is_needed, const RowRange& rows, const char* name) {
  return is_needed ? rows.file.read_table(name, rows.first, rows.count)
                   : Table{{}, std::vector<size_t>(rows.count + 1)};
}

// The parts of a pre-masked row that have not been used yet.
struct Row {
  Values tokens, types, positions, ids, labels;
};

void add_sequence(const Row& row, const RowChecker& check, const RowLimits& limits, Samples& samples) {
  const Values tokens = check.ids(row.tokens.first(check.fitting(row.tokens.size())), kTokens);
  Row rest = row;
  const Values types = check.types(check.take(rest.types, std::ssize(tokens), kTypes));
  const Values masked = check.masked_positions(row.positions, tokens.size());
  const Values true_ids = check.ids(check.take(rest.ids, std::ssize(masked), kMaskedIds), kMaskedIds);
  const int32_t label = limits.sentence_task ? check.label(check.take(rest.labels, 1, kLabels)[0]) : 0;
  samples.add(tokens, types, masked, true_ids, label);
}

void add_packed_sequences(Row row, Values lengths, Values masked_counts, const RowChecker& check,
                          const RowLimits& limits, Samples& samples) {
  std::vector<int32_t> positions;
  int64_t start = 0;
  for (const int32_t length : lengths) {
    const int32_t masked = check.take(masked_counts, 1, kPackedMasked)[0];
    Row sequence{check.take(row.tokens, length, kTokens), check.take(row.types, length, kTypes)};
    positions.clear();
    // The positions count from the row's start. The sequence's own [CLS] would read as the end of the list.
    for (const int32_t position : check.take(row.positions, masked, kMaskedPositions)) {
      if (position <= start || position >= start + length) {
        check.refuse(fmt::format("{} holds {}, outside its sequence at {} to {}. Make the shard again",
                                 kMaskedPositions, position, start, start + length - 1));
      }
      positions.push_back(static_cast<int32_t>(position - start));
    }
    sequence.positions = positions;
    sequence.ids = check.take(row.ids, masked, kMaskedIds);
    if (limits.sentence_task) sequence.labels = check.take(row.labels, 1, kLabels);
    add_sequence(sequence, check, limits, samples);
    start += length;
  }
  if (!row.tokens.empty() && first_outside(row.tokens, 1) != nullptr) {
    check.refuse(
        fmt::format("{} leaves out its last {} tokens. Make the shard again", kPackedLengths, row.tokens.size()));
  }
}

}  // namespace

bool is_row_shard(const Hdf5File& file) { return file.has(kTokens) || file.has(kMaskedPositions); }

int64_t rows_per_block(int64_t rows, int64_t width) {
  // h5py chooses its chunks by halving too, so blocks end where chunks do and little is inflated twice.
  const int64_t most = std::clamp<int64_t>((3 << 20) / width, 1, 16384);
  while (rows > most) rows = ceil_div(rows, 2);
  return rows;
}

ShardHeader read_row_header(const Hdf5File& file, const RowLimits& limits) {
  ShardHeader header{.layout = layout_of(file)};
  if (is_pair_shard(file)) header.stamp = stamp_of(file);
  const bool is_packed = header.layout == ShardLayout::packed;
  const bool is_ragged = is_packed || header.layout == ShardLayout::ragged;
  const ShapeChecker check(file);
  const Shape tokens =
      is_ragged ? check.require(kTokens, true, fmt::format("[at most {} rows]", kMaxRows),
                                [](const Shape& shape) {
                                  return shape.size() == 1 && is_matrix({shape[0], 1});
                                })
                : check.require(kTokens, false, fmt::format("[at most {} rows, 1 to {} tokens]", kMaxRows, kMaxWidth),
                                is_matrix);
  const int64_t rows = tokens[0];
  if (!is_ragged) header.width = tokens[1];
  if (header.layout == ShardLayout::unmasked) {
    for (const char* name : {kAttentionMask, kSpecialMask}) check.require(name, false, tokens);
  } else if (header.layout == ShardLayout::pairs) {
    for (const char* name : {kMask, kTypes}) check.require(name, false, tokens);
  } else if (is_ragged) {
    for (const char* name : {kTypes, kMaskedPositions, kMaskedIds}) check.require(name, true, tokens);
    if (is_packed)
      for (const char* name : {kPackedLengths, kPackedMasked}) check.require(name, true, tokens);
  } else {
    for (const char* name : {kMask, kTypes}) check.require(name, false, tokens);
    const Shape masked = check.require(kMaskedPositions, false, fmt::format("[{}, predictions]", rows),
                                       [&](const Shape& shape) { return is_matrix(shape) && shape[0] == rows; });
    check.require(kMaskedIds, false, masked);
    header.predictions = masked[1];
  }
  if (limits.sentence_task && has_labels(header.layout)) {
    check.require(kLabels, is_packed, fmt::format("[{}]", rows), [&](const Shape& shape) {
      return shape == Shape{rows} || (!is_packed && shape == Shape{rows, 1});
    });
  }

  const int64_t step = rows_per_block(rows, is_ragged ? kRaggedWidth : header.width);
  if (step > 0 && rows / step > 1 << 22) reject("{} is too large for one shard. Split it", file.path().string());
  for (int64_t first = 0; first < rows; first += step) {
    const int64_t count = std::min(step, rows - first);
    header.blocks.push_back(
        {count, is_packed ? std::ssize(file.read_table(kPackedLengths, first, count).values) : count});
  }
  return header;
}

Samples read_premasked_rows(const RowRange& rows, const RowLimits& limits) {
  const auto read = [&](const char* name, bool is_needed = true) { return read_if(is_needed, rows, name); };
  const Table tokens = read(kTokens);
  const Table mask = read(kMask, rows.layout == ShardLayout::padded);
  const Table types = read(kTypes);
  const Table positions = read(kMaskedPositions);
  const Table ids = read(kMaskedIds);
  const Table labels = read(kLabels, limits.sentence_task);
  const Table lengths = read(kPackedLengths, rows.layout == ShardLayout::packed);
  const Table masked_counts = read(kPackedMasked, rows.layout == ShardLayout::packed);

  Samples samples;
  samples.reserve(rows.count * Sample::record_words(0, 0) +
                  Sample::record_words(std::ssize(tokens.values), std::ssize(ids.values)));
  for (int64_t i = 0; i < rows.count; ++i) {
    const RowChecker check(rows.file.path(), rows.first + i, limits);
    Row row{tokens[i], types[i], positions[i], ids[i], labels[i]};
    const int64_t before = samples.size();
    if (rows.layout == ShardLayout::padded) row.tokens = row.tokens.first(check.length(mask[i], kMask));
    rows.layout == ShardLayout::packed ? add_packed_sequences(row, lengths[i], masked_counts[i], check, limits, samples)
                                       : add_sequence(row, check, limits, samples);
    for (int64_t added = before; rows.layout != ShardLayout::padded && added < samples.size(); ++added) {
      if (samples[added].masked_count() <= limits.ragged_predictions()) continue;
      check.refuse(
          fmt::format("it masks {} tokens of a sequence, and the limit at this sequence_length is {}. Raise that",
                      samples[added].masked_count(), limits.ragged_predictions()));
    }
  }
  return samples;
}

Samples read_unmasked_rows(const RowRange& rows, const RowLimits& limits, Masker* masker) {
  const bool has_pairs = rows.layout == ShardLayout::pairs;
  const char* mask_name = has_pairs ? kMask : kAttentionMask;
  const Table tokens = read_if(true, rows, kTokens);
  const Table mask = read_if(true, rows, mask_name);
  const Table special = read_if(!has_pairs, rows, kSpecialMask);
  const Table types = read_if(has_pairs, rows, kTypes);
  const Table labels = read_if(has_pairs && limits.sentence_task, rows, kLabels);
  Samples samples;
  TokenSequence sequence;
  for (int64_t i = 0; i < rows.count; ++i) {
    const RowChecker check(rows.file.path(), rows.first + i, limits);
    const Values real = check.ids(tokens[i].first(check.length(mask[i], mask_name)), kTokens);
    sequence.tokens.assign(real.begin(), real.end());
    sequence.types.assign(real.size(), 0);
    if (has_pairs) std::ranges::copy(check.types(types[i].first(real.size())), sequence.types.begin());
    const int32_t label = labels[i].empty() ? 0 : check.label(labels[i][0]);
    if (masker == nullptr) {
      samples.add(sequence.tokens, sequence.types, {}, {}, label);
    } else {
      masker->add(sequence, label, samples, special[i]);
    }
  }
  return samples;
}

}  // namespace bert
