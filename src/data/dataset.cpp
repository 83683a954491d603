#include "data/dataset.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/tensor.h"

#include "core/progress.h"

namespace bert {

int64_t Dataset::rows_per_block(const ShardHeader& header) {
  // h5py chooses its chunks by halving too, so blocks end where chunks do and little is inflated twice.
  const int64_t most = std::clamp<int64_t>((3 << 20) / header.width, 1, 16384);
  int64_t rows = header.rows;
  while (rows > most) rows = ceil_div(rows, 2);
  return rows;
}

Dataset::Dataset(std::vector<Shard> shards, const RowLimits& limits) : shards_(std::move(shards)), limits_(limits) {
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    const ShardHeader& header = shards_[shard].header;
    const int64_t step = rows_per_block(header);
    for (int64_t first = 0; first < header.rows; first += step) {
      blocks_.push_back({shard, first, std::min(step, header.rows - first)});
    }
  }
}

std::vector<int64_t> Dataset::block_sizes() const {
  std::vector<int64_t> sizes(blocks_.size());
  std::ranges::transform(blocks_, sizes.begin(), &Block::rows);
  return sizes;
}

Samples Dataset::read_block(int64_t block) const {
  progress::tick();
  const auto [shard, first_row, rows] = blocks_.at(block);
  return read_nvidia_rows(shards_[shard].path, shards_[shard].header, first_row, rows, limits_);
}

int64_t Dataset::rows() const {
  int64_t rows = 0;
  for (const Shard& shard : shards_) rows += shard.header.rows;
  return rows;
}

int64_t Dataset::max_length() const {
  int64_t length = 0;
  for (const Shard& shard : shards_) length = std::max(length, shard.header.width);
  return std::min(length, limits_.length);
}

int64_t Dataset::max_predictions() const {
  int64_t predictions = 0;
  for (const Shard& shard : shards_) predictions = std::max(predictions, shard.header.predictions);
  return std::min(predictions, max_length());
}

std::string Dataset::fingerprint() const {
  std::string listing;
  for (const auto& [path, header] : shards_) {
    listing += fmt::format("{}/{}/{}/", path.filename().string(), header.file_bytes, header.rows);
  }
  return fmt::format("{} files, {} rows, {}", shards_.size(), rows(), checksum_of(listing));
}

std::vector<int64_t> Dataset::blocks_to_check() const {
  std::vector<int64_t> chosen;
  for (int64_t index = 0; index < std::ssize(blocks_); ++index) {
    const Block& block = blocks_[index];
    const bool too_wide = shards_[block.shard].header.width > limits_.length;
    if (index == 0 || (block.first_row == 0 && too_wide)) chosen.push_back(index);
  }
  return chosen;
}

}  // namespace bert
