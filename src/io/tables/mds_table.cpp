#include "io/tables/mds_table.h"

#include <xxhash.h>

#include <algorithm>

#include "core/errors.h"
#include "core/json.h"
#include "core/text.h"
#include "io/tables/arrow_table.h"
#include "io/tables/mds_index.h"
#include "io/tables/mds_values.h"
#include "io/tables/packed_integers.h"

namespace bert {
namespace {

constexpr IntegerType kMdsSize = {4, false};
constexpr int64_t kMaxSampleBytes = 256 << 20;
constexpr int64_t kMaxSamples = 1 << 26;
constexpr int64_t kMaxWholeShardBytes = int64_t{1} << 30;

[[noreturn]] void refuse_shard(const Path& path, const std::string& reason) {
  reject("{} is cut short or damaged, and cannot be read as MDS ({}). Copy or make it again", path.string(), reason);
}

// A shard's bytes, unpacked, and checked against the index once they have all been read.
class ShardBytes {
 public:
  explicit ShardBytes(const FilePart& file) : path_(file.path), listed_(find_in_mds_index(file.path)) {
    const std::string extension = to_lower(path_.extension().string());
    if (extension == ".br" || extension == ".snappy") {
      unpack_whole(extension == ".br" ? "brotli" : "snappy");
    } else {
      stream_.emplace(file);
      compression_ = stream_->compression();
    }
    XXH64_reset(xxh64_.get(), 0);
  }

  // The view lasts until the next call. Memory grows only with what the file really holds.
  std::string_view take(size_t count) {
    constexpr size_t kPieceBytes = 1 << 20;
    for (piece_.clear(); piece_.size() < count;) {
      const size_t before = piece_.size();
      piece_.resize(std::min(count, before + kPieceBytes));
      if (!read(&piece_[before], piece_.size() - before)) refuse_shard(path_, "it ends too early");
    }
    if (has_hash("xxh64")) XXH64_update(xxh64_.get(), piece_.data(), count);
    if (has_hash("xxh3_64")) xxh3_.add(piece_.data(), count);
    return piece_;
  }

  void finish(int64_t samples) {
    if (char byte = 0; read(&byte, 1)) refuse_shard(path_, "more follows its last sample");
    if (!listed_) return;
    const auto differs = [&](const char* algorithm, const std::string& hash) {
      return has_hash(algorithm) && listed_->raw_hashes.at(algorithm) != hash;
    };
    if (samples != listed_->samples || position_ != listed_->raw_bytes ||
        differs("xxh64", fmt::format("{:016x}", XXH64_digest(xxh64_.get()))) || differs("xxh3_64", xxh3_.hex())) {
      refuse_shard(path_, fmt::format("its count, size or hash is not the one in {}", kMdsIndexName));
    }
  }

  int64_t stored_bytes_read() const { return stream_ ? stream_->bytes_read() : stored_bytes_; }
  const std::string& compression() const { return compression_; }

 private:
  // Snappy's bytes are one block, and neither format has a mark by which to know it.
  void unpack_whole(const char* codec) {
    if (!listed_) reject("{} is packed with {}, and needs its {} beside it", path_.string(), codec, kMdsIndexName);
    if (listed_->raw_bytes < 0 || listed_->raw_bytes > kMaxWholeShardBytes) refuse_size(path_, kMaxWholeShardBytes);
    compression_ = codec;
    stored_bytes_ = InputFile(path_).size();
    whole_ = unpack_with_arrow(path_, codec, listed_->raw_bytes);
  }

  bool read(char* bytes, size_t count) {
    const size_t got = stream_ ? stream_->read_fully(bytes, count) : whole_.copy(bytes, count, position_);
    position_ += static_cast<int64_t>(got);
    return got == count;
  }

  bool has_hash(const char* algorithm) const { return listed_ && listed_->raw_hashes.contains(algorithm); }

  Path path_;
  std::optional<MdsShard> listed_;
  std::optional<UnpackedStream> stream_;
  std::string whole_;  // in place of a stream
  std::string compression_;
  int64_t stored_bytes_ = 0;
  int64_t position_ = 0;
  std::string piece_;
  std::unique_ptr<XXH64_state_t, decltype(&XXH64_freeState)> xxh64_{XXH64_createState(), XXH64_freeState};
  Checksum xxh3_;
};

class MdsTable final : public TableReader {
 public:
  explicit MdsTable(const FilePart& file) : TableReader(file, TableFormat::mds), bytes_(file) {
    unpack_integers(bytes_.take(kMdsSize.bytes), kMdsSize, offsets_);
    const int64_t samples = offsets_[0];
    if (samples > kMaxSamples) refuse("its count of samples is impossible");
    unpack_integers(bytes_.take(kMdsSize.bytes * (samples + 1)), kMdsSize, offsets_);
    const int64_t header_bytes = offsets_[0] - static_cast<int64_t>(kMdsSize.bytes) * (samples + 2);
    if (header_bytes <= 0 || header_bytes > kMaxSampleBytes || !std::ranges::is_sorted(offsets_)) {
      refuse("its offsets do not rise");
    }
    read_columns(try_parse_json(bytes_.take(header_bytes)));
  }

  std::string place() const override { return fmt::format("{} row {}", path().string(), row_); }
  int64_t bytes_read() const override { return bytes_.stored_bytes_read(); }
  std::string storage() const override { return bytes_.compression(); }

 private:
  [[noreturn]] void refuse(const std::string& reason) const { refuse_shard(path(), reason); }

  void read_columns(const Json& header) {
    try {
      const Json& names = header.at("column_names");
      for (size_t i = 0; i < names.size(); ++i) {
        columns_.push_back({names.at(i), header.at("column_encodings").at(i)});
        const Json& size = header.at("column_sizes").at(i);
        fixed_sizes_.push_back(size.is_null() ? std::nullopt : std::optional(size.get<uint32_t>()));
      }
    } catch (const Json::exception&) {
      refuse("its list of columns is broken");
    }
    values_.resize(columns_.size());
    sizes_bytes_ = kMdsSize.bytes * std::count(fixed_sizes_.begin(), fixed_sizes_.end(), std::nullopt);
  }

  bool read_row(TableRow& row) override {
    const int64_t samples = std::ssize(offsets_) - 1;
    if (row_ + 1 == samples) {
      bytes_.finish(samples);
      return false;
    }
    ++row_;
    const int64_t size = offsets_[row_ + 1] - offsets_[row_];
    if (size > kMaxSampleBytes) refuse(fmt::format("row {} is over {} MiB", row_, kMaxSampleBytes >> 20));
    if (!split_sample(bytes_.take(size))) refuse(fmt::format("the sizes in row {} do not add up", row_));
    for (size_t i = 0; i < row.size(); ++i) {
      const Column& column = columns_[selected_[i]];
      const std::optional<Cell> cell = decode_mds_value(column.type, values_[selected_[i]], memory_[i]);
      if (!cell) refuse(fmt::format("'{}' in row {} is no valid {}", column.name, row_, column.type));
      row[i] = *cell;
    }
    return true;
  }

  bool split_sample(std::string_view sample) {
    if (sample.size() < sizes_bytes_) return false;
    unpack_integers(sample.substr(0, sizes_bytes_), kMdsSize, sizes_);
    sample.remove_prefix(sizes_bytes_);
    for (size_t column = 0, varying = 0; column < values_.size(); ++column) {
      const std::optional<uint32_t>& fixed = fixed_sizes_[column];
      const size_t size = fixed ? *fixed : sizes_[varying++];
      if (size > sample.size()) return false;
      values_[column] = sample.substr(0, size);
      sample.remove_prefix(size);
    }
    return sample.empty();
  }

  ShardBytes bytes_;
  std::vector<int64_t> offsets_;
  std::vector<std::optional<uint32_t>> fixed_sizes_;  // by column
  size_t sizes_bytes_ = 0;                            // at the start of each sample
  int64_t row_ = -1;
  std::vector<int64_t> sizes_;            // of the latest sample's varying columns
  std::vector<std::string_view> values_;  // of the latest sample, by column
};

}  // namespace

std::unique_ptr<TableReader> open_mds_table(const FilePart& file) { return std::make_unique<MdsTable>(file); }

}  // namespace bert
