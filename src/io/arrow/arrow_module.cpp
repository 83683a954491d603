#include "io/arrow/arrow_module.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <exception>
#include <set>

#include "io/arrow/arrow_cells.h"

namespace bert::arrow_module {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

// Pages come and go in sizes that all differ a little. With jemalloc the memory stays level, where glibc's heap grows
// by a third over a gigabyte, and Arrow's default, mimalloc, holds twice as much. Some builds of Arrow lack it.
arrow::MemoryPool* pool() {
  arrow::MemoryPool* jemalloc = nullptr;
  return arrow::jemalloc_memory_pool(&jemalloc).ok() ? jemalloc : arrow::system_memory_pool();
}

// The programs' bytes as a file of Arrow's. No exception may pass through Arrow, so a fault waits here.
class Source final : public arrow::io::RandomAccessFile {
 public:
  explicit Source(FileBytes bytes) : bytes_(std::move(bytes)) {}

  void check(const arrow::Status& status) const {
    if (fault_) std::rethrow_exception(fault_);
    if (!status.ok()) throw std::runtime_error(status.message());
  }
  template <class Value>
  Value checked(arrow::Result<Value> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

  int64_t size() const { return bytes_.size; }
  int64_t position() const { return position_; }
  bool has_at(int64_t offset, std::string_view mark) const {
    std::string found(mark.size(), '\0');
    if (offset < 0 || offset + std::ssize(mark) > size()) return false;
    bytes_.read(offset, found.data(), std::ssize(found));
    return found == mark;
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return size(); }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Seek(int64_t position) override {
    if (position < 0) return arrow::Status::Invalid("an offset is negative");
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t count, void* destination) override {
    count = available(count);
    try {
      bytes_.read(position_, destination, count);
    } catch (const std::exception&) {
      fault_ = std::current_exception();
      return arrow::Status::IOError("a read failed");
    }
    position_ += count;
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(available(count), pool()));
    ARROW_RETURN_NOT_OK(Read(count, buffer->mutable_data()));
    return buffer;
  }

 private:
  // A damaged file may ask for any size.
  int64_t available(int64_t count) const { return std::max<int64_t>(0, std::min(count, size() - position_)); }

  FileBytes bytes_;
  int64_t position_ = 0;
  std::exception_ptr fault_;
};

// What Parquet and Arrow share: rows come in batches, whose columns are the selected ones in the file's order.
class BatchedTable : public Table {
 public:
  explicit BatchedTable(FileBytes bytes) : source_(std::make_shared<Source>(std::move(bytes))) {}

  std::vector<Column> columns() const final { return columns_; }

  void select(const std::vector<size_t>& columns, const std::vector<int>& row_groups) final {
    const std::set<int> fields(columns.begin(), columns.end());
    for (const size_t column : columns) {
      places_.push_back(static_cast<int>(std::distance(fields.begin(), fields.find(static_cast<int>(column)))));
    }
    start({fields.begin(), fields.end()}, row_groups);
  }

  bool next(TableRow& row, std::span<CellMemory> memory) final {
    for (++row_; row_ >= rows_; row_ = 0) {
      arrays_.clear();  // frees the last batch first
      const Batch batch = read_batch();
      if (!batch) return false;
      source_->check(batch->ValidateFull());  // offsets, dictionary indices and UTF-8
      arrays_ = batch->columns();
      rows_ = batch->num_rows();
    }
    for (size_t i = 0; i < row.size(); ++i) row[i] = cell_at(*arrays_.at(places_[i]), row_, memory[i]);
    return true;
  }

 protected:
  virtual void start(const std::vector<int>& fields, const std::vector<int>& row_groups) = 0;
  // Null after the last.
  virtual Batch read_batch() = 0;

  std::shared_ptr<Source> source_;
  std::vector<Column> columns_;

 private:
  std::vector<int> places_;  // of the selected columns in a batch
  arrow::ArrayVector arrays_;
  int64_t rows_ = 0;
  int64_t row_ = 0;
};

class ParquetTable final : public BatchedTable {
 public:
  explicit ParquetTable(FileBytes bytes) : BatchedTable(std::move(bytes)) {
    // By default Arrow reads all of a row group's column at once, and a row group may be the whole file.
    parquet::ReaderProperties pages(pool());
    pages.enable_buffered_stream();
    pages.set_buffer_size(256 << 10);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(/*use_threads=*/false);
    batches.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    source_->check(builder.Open(source_, pages));
    metadata_ = builder.raw_reader()->metadata();
    // With the writer's own schema, each batch of a dictionary column would get a copy of the whole dictionary.
    const auto notes = std::const_pointer_cast<arrow::KeyValueMetadata>(metadata_->key_value_metadata());
    if (notes && notes->Contains(kWritersSchema)) source_->check(notes->Delete(kWritersSchema));
    file_ = source_->checked(builder.memory_pool(pool())->properties(batches)->Build());
    std::shared_ptr<arrow::Schema> schema;
    source_->check(file_->GetSchema(&schema));
    columns_ = columns_of(*schema->WithMetadata(notes));
  }

  std::vector<RowGroup> row_groups() const override {
    std::vector<RowGroup> groups;
    for (int i = 0; i < metadata_->num_row_groups(); ++i) {
      const std::unique_ptr<parquet::RowGroupMetaData> group = metadata_->RowGroup(i);
      int64_t bytes = 0;
      for (int j = 0; j < group->num_columns(); ++j)
        bytes += within_file(group->ColumnChunk(j)->total_compressed_size());
      if (group->num_rows() < 0 || group->num_rows() > kMaxRows) throw std::runtime_error("a count of rows is wrong");
      groups.push_back({group->num_rows(), bytes});
    }
    return groups;
  }

  double share_read() const override {
    return static_cast<double>(rows_read_) / static_cast<double>(std::max<int64_t>(rows_wanted_, 1));
  }

 private:
  static constexpr const char* kWritersSchema = "ARROW:schema";
  static constexpr int64_t kMaxRows = int64_t{1} << 40;
  static constexpr double kBatchBytes = 256 << 10;
  static constexpr double kMostBatchRows = 512;

  int64_t within_file(int64_t bytes) const { return std::clamp<int64_t>(bytes, 0, source_->size()); }

  static void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
    if (field.is_leaf()) leaves.push_back(field.column_index);
    for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
  }

  void start(const std::vector<int>& fields, const std::vector<int>& row_groups) override {
    std::vector<int> leaves;
    for (const int field : fields) add_leaves(file_->manifest().schema_fields.at(field), leaves);
    double bytes = 1;
    for (const int index : row_groups) {
      const std::unique_ptr<parquet::RowGroupMetaData> group = metadata_->RowGroup(index);
      rows_wanted_ += group->num_rows();
      for (const int leaf : leaves) bytes += static_cast<double>(group->ColumnChunk(leaf)->total_uncompressed_size());
    }
    const double rows = kBatchBytes * static_cast<double>(rows_wanted_) / std::max(bytes, 1.0);
    file_->set_batch_size(static_cast<int64_t>(std::clamp(rows, 1.0, kMostBatchRows)));
    batches_ = source_->checked(file_->GetRecordBatchReader(row_groups, leaves));
  }

  Batch read_batch() override {
    Batch batch = source_->checked(batches_->Next());
    if (batch) rows_read_ += batch->num_rows();
    if (!batch && rows_read_ != rows_wanted_)
      throw std::runtime_error("its pages hold other rows than its footer counts");
    return batch;
  }

  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  int64_t rows_wanted_ = 0;
  int64_t rows_read_ = 0;
};

// Arrow's own two formats: a file, which ends with an index of its batches, and a stream.
class IpcTable final : public BatchedTable {
 public:
  explicit IpcTable(FileBytes bytes) : BatchedTable(std::move(bytes)), is_file_(source_->has_at(0, "ARROW1")) {
    using namespace std::string_view_literals;
    // Arrow itself takes a stream that is cut between two batches for whole.
    if (!is_file_ && !source_->has_at(source_->size() - 8, "\xFF\xFF\xFF\xFF\0\0\0\0"sv)) {
      throw std::runtime_error("it lacks the mark that ends a stream");
    }
    start({}, {});
    columns_ = columns_of(is_file_ ? *file_->schema() : *stream_->schema());
  }

  std::vector<RowGroup> row_groups() const override { return {}; }

  double share_read() const override {
    return is_file_ ? static_cast<double>(batches_read_) / std::max(file_->num_record_batches(), 1)
                    : static_cast<double>(source_->position()) / static_cast<double>(source_->size());
  }

 private:
  void start(const std::vector<int>& fields, const std::vector<int>& /*row_groups*/) override {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = pool();
    options.use_threads = false;
    options.included_fields = fields;
    if (is_file_) {
      file_ = source_->checked(arrow::ipc::RecordBatchFileReader::Open(source_.get(), options));
    } else {
      source_->check(source_->Seek(0));
      stream_ = source_->checked(arrow::ipc::RecordBatchStreamReader::Open(source_.get(), options));
    }
  }

  Batch read_batch() override {
    if (is_file_) {
      if (batches_read_ == file_->num_record_batches()) return nullptr;
      return source_->checked(file_->ReadRecordBatch(batches_read_++));
    }
    Batch batch = source_->checked(stream_->Next());
    if (!batch && source_->position() < source_->size()) throw std::runtime_error("more follows the stream's end");
    return batch;
  }

  bool is_file_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
  std::shared_ptr<arrow::ipc::RecordBatchStreamReader> stream_;
  int batches_read_ = 0;
};

class ArrowLibrary final : public Library {
 public:
  std::unique_ptr<Table> open_parquet(FileBytes file) const override {
    return std::make_unique<ParquetTable>(std::move(file));
  }

  std::unique_ptr<Table> open_arrow(FileBytes file) const override {
    return std::make_unique<IpcTable>(std::move(file));
  }

  void unpack(const std::string& codec, std::span<const char> input, std::span<char> output) const override {
    const auto unpack_all = [&]() -> arrow::Result<int64_t> {
      ARROW_ASSIGN_OR_RAISE(const arrow::Compression::type type, arrow::util::Codec::GetCompressionType(codec));
      ARROW_ASSIGN_OR_RAISE(const std::unique_ptr<arrow::util::Codec> unpacker, arrow::util::Codec::Create(type));
      return unpacker->Decompress(std::ssize(input), reinterpret_cast<const uint8_t*>(input.data()), std::ssize(output),
                                  reinterpret_cast<uint8_t*>(output.data()));
    };
    const arrow::Result<int64_t> size = unpack_all();
    if (!size.ok()) throw std::runtime_error(size.status().message());
    if (*size != std::ssize(output)) throw std::runtime_error("it unpacks to too few bytes");
  }
};

}  // namespace
}  // namespace bert::arrow_module

const bert::arrow_module::Library* bert_arrow_library() {
  static const bert::arrow_module::ArrowLibrary library;
  return &library;
}
