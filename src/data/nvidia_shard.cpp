#include "data/nvidia_shard.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/errors.h"
#include "data/hdf5_file.h"

namespace bert {
namespace {

constexpr const char* kTokens = "input_ids";
constexpr const char* kMask = "input_mask";
constexpr const char* kTypes = "segment_ids";
constexpr const char* kMaskedPositions = "masked_lm_positions";
constexpr const char* kMaskedIds = "masked_lm_ids";
constexpr const char* kLabels = "next_sentence_labels";
constexpr int64_t kMaxWidth = 1 << 20;
constexpr int64_t kMaxRows = int64_t{1} << 32;

using Values = std::span<const int32_t>;

ShardHeader header_of(const Hdf5File& file, const Path& path, const RowLimits& limits) {
  const auto shape_of = [&](const char* name) {
    if (!file.has(name)) {
      reject("{} has no dataset {}. Use pre-masked shards in NVIDIA's layout (docs/formats.md){}", path.string(), name,
             name == kLabels ? ", or set the phase's sentence_task to none" : "");
    }
    return file.shape(name);
  };
  const auto require = [&](bool holds, const char* name, const std::string& expected) {
    if (holds) return;
    reject("{}: {} has shape {}, where {} is expected. Make the shard again", path.string(), name, file.shape(name),
           expected);
  };
  const auto tokens = shape_of(kTokens);
  require(tokens.size() == 2 && tokens[0] >= 0 && tokens[0] <= kMaxRows && tokens[1] > 0 && tokens[1] <= kMaxWidth,
          kTokens, fmt::format("[at most {} rows, 1 to {} tokens]", kMaxRows, kMaxWidth));
  const int64_t rows = tokens[0];
  for (const char* name : {kMask, kTypes}) require(shape_of(name) == tokens, name, fmt::format("{}", tokens));
  const auto masked = shape_of(kMaskedPositions);
  require(masked.size() == 2 && masked[0] == rows && masked[1] > 0 && masked[1] <= kMaxWidth, kMaskedPositions,
          fmt::format("[{}, predictions]", rows));
  require(shape_of(kMaskedIds) == masked, kMaskedIds, fmt::format("{}", masked));
  if (limits.sentence_task) {
    const auto labels = shape_of(kLabels);
    require(labels == std::vector{rows} || labels == std::vector<int64_t>{rows, 1}, kLabels, fmt::format("[{}]", rows));
  }
  return {rows, tokens[1], masked[1], InputFile(path).size()};
}

const int32_t* first_outside(Values values, int64_t end) {
  // The common case is a loop without branches, which vectorises.
  uint32_t highest = 0;
  for (const int32_t value : values) highest = std::max(highest, static_cast<uint32_t>(value));
  if (highest < end) return nullptr;
  return &*std::ranges::find_if(values, [&](int32_t value) { return value < 0 || value >= end; });
}

// The checks on one row. Each returns the part of the row that is real.
class RowChecker {
 public:
  RowChecker(const Path& path, int64_t row, const RowLimits& limits) : path_(path), row_(row), limits_(limits) {}

  size_t length(Values mask) const {
    const size_t length = std::ranges::count(mask, 1);
    if (length == 0) refuse("input_mask marks no token. Make the shard again without empty rows");
    if (first_outside(mask.subspan(length), 1) != nullptr) {
      refuse("input_mask is not ones followed by zeros. Make the shard again with the padding last");
    }
    if (std::cmp_greater(length, limits_.length)) {
      refuse(fmt::format("it has {} tokens, and the phase's sequence_length is {}. Raise that, or use shorter shards",
                         length, limits_.length));
    }
    return length;
  }

  Values ids(Values values, const char* dataset) const {
    if (const int32_t* id = first_outside(values, limits_.vocab_size)) {
      refuse(
          fmt::format("{} holds the id {}, outside the vocabulary of {}. Use the tokenizer or vocab_size that the "
                      "shards were made with",
                      dataset, *id, limits_.vocab_size));
    }
    return values;
  }

  Values types(Values values) const {
    if (const int32_t* type = first_outside(values, limits_.type_vocab_size)) {
      refuse(fmt::format("segment_ids holds {}, and type_vocab_size is {}. Raise that, or make the shard again", *type,
                         limits_.type_vocab_size));
    }
    return values;
  }

  // The first 0 ends the list: position 0 is [CLS], which is never masked.
  Values masked_positions(Values padded, size_t length) const {
    const Values positions(padded.begin(), std::ranges::find(padded, 0));
    if (const int32_t* position = first_outside(positions, static_cast<int64_t>(length))) {
      refuse(fmt::format("masked_lm_positions holds {}, outside the row's {} tokens. Make the shard again", *position,
                         length));
    }
    if (std::ranges::adjacent_find(positions, std::greater_equal()) == positions.end()) return positions;
    std::vector<int32_t> sorted(positions.begin(), positions.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      refuse(fmt::format("masked_lm_positions holds {} twice. Make the shard again", *twice));
    }
    return positions;
  }

  int32_t label(int32_t value) const {
    if (value != 0 && value != 1) refuse(fmt::format("{} is {}, not 0 or 1. Make the shard again", kLabels, value));
    return value;
  }

 private:
  [[noreturn]] void refuse(const std::string& complaint) const {
    reject("{} row {}: {}", path_.string(), row_, complaint);
  }

  const Path& path_;
  int64_t row_;
  const RowLimits& limits_;
};

}  // namespace

ShardHeader read_nvidia_header(const Path& path, const RowLimits& limits) {
  return header_of(Hdf5File(path), path, limits);
}

Samples read_nvidia_rows(const Path& path, const ShardHeader& header, int64_t first, int64_t count,
                         const RowLimits& limits) {
  const Hdf5File file(path);
  if (header_of(file, path, limits) != header) {
    reject("{} has changed since the run started. Put the original back", path.string());
  }
  const auto tokens = file.read_rows(kTokens, first, count);
  const auto mask = file.read_rows(kMask, first, count);
  const auto types = file.read_rows(kTypes, first, count);
  const auto positions = file.read_rows(kMaskedPositions, first, count);
  const auto ids = file.read_rows(kMaskedIds, first, count);
  const auto labels = limits.sentence_task ? file.read_rows(kLabels, first, count) : std::vector<int32_t>(count);

  Samples samples;
  samples.reserve(count * Sample::record_words(header.width, header.predictions));
  for (int64_t row = 0; row < count; ++row) {
    const RowChecker check(path, first + row, limits);
    const int64_t start = row * header.width;
    const size_t length = check.length(Values(&mask[start], header.width));
    const Values real_tokens = check.ids(Values(&tokens[start], length), kTokens);
    const Values real_types = check.types(Values(&types[start], length));
    const Values masked =
        check.masked_positions(Values(&positions[row * header.predictions], header.predictions), length);
    const Values true_ids = check.ids(Values(&ids[row * header.predictions], masked.size()), kMaskedIds);
    samples.add(real_tokens, real_types, masked, true_ids, check.label(labels[row]));
  }
  return samples;
}

}  // namespace bert
