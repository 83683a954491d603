#include "io/tables/arrow_table.h"

#include <dlfcn.h>

#include <algorithm>

#include "core/errors.h"
#include "core/folders.h"
#include "core/text.h"
#include "io/arrow/arrow_module.h"

namespace bert {
namespace {

struct LoadedArrow {
  const arrow_module::Library* library = nullptr;
  std::string obstacle;
};

LoadedArrow load_arrow() {
  const Path path = module_path("libbert_arrow.so");
  if (!is_file(path)) {
    return {.obstacle = fmt::format("this build lacks it: {} is missing. Run scripts/build.sh, which fetches it, or "
                                    "install libarrow and libparquet from conda-forge and build again",
                                    path.string())};
  }
  void* module = dlopen(path.c_str(), RTLD_NOW);  // never closed: Arrow has threads and static objects
  void* entry = module != nullptr ? dlsym(module, "bert_arrow_library") : nullptr;
  if (entry != nullptr) return {reinterpret_cast<decltype(&bert_arrow_library)>(entry)()};
  return {.obstacle = fmt::format("it could not be loaded ({}). Run scripts/build.sh again, or add its folder to "
                                  "LD_LIBRARY_PATH",
                                  dlerror())};
}

const arrow_module::Library& arrow_for(const Path& file) {
  static const LoadedArrow loaded = load_arrow();
  if (loaded.library == nullptr) reject("{} needs Apache Arrow, and {}", file.string(), loaded.obstacle);
  return *loaded.library;
}

// Runs a call of the module, and blames the file for what Arrow refuses.
template <class Work>
auto naming_file(const Path& path, const char* format, const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    const std::string_view reason = trim(error.what());
    reject("{} is cut short or damaged, and cannot be read as {} ({}). Copy or make it again", path.string(), format,
           reason.substr(0, std::min<size_t>(reason.find('\n'), 200)));
  }
}

class ArrowTable final : public TableReader {
 public:
  ArrowTable(const FilePart& part, TableFormat format) : TableReader(part, format) {
    const arrow_module::Library& library = arrow_for(path());
    UnpackedStream stream({.path = path(), .copy = part.copy});
    compression_ = stream.compression();
    stored_bytes_ = InputFile(part.stored_path()).size();
    if (!compression_.empty()) part_.copy = std::make_shared<ScratchCopy>(stream, path());
    const auto file = std::make_shared<InputFile>(part_.stored_path());
    arrow_module::FileBytes bytes{file->size(), [file](int64_t offset, void* destination, int64_t count) {
                                    file->read(offset, destination, count);
                                  }};
    naming_file(path(), name_of(format), [&] {
      table_ = format == TableFormat::parquet ? library.open_parquet(bytes) : library.open_arrow(bytes);
      columns_ = table_->columns();
      row_groups_ = table_->row_groups();
    });
  }

  std::vector<FilePart> parts(int64_t part_bytes) const {
    std::vector<FilePart> parts = {{path()}};
    int64_t start = 0;
    for (const arrow_module::RowGroup& group : row_groups_) {
      if (start - parts.back().begin >= part_bytes) {
        parts.back().end = start;
        parts.push_back({path(), start});
      }
      start += group.bytes;
    }
    return parts;
  }

  std::string place() const override { return fmt::format("{} row {}", path().string(), row_); }
  int64_t bytes_read() const override {
    const int64_t size = std::min(part_.end, stored_bytes_) - part_.begin;
    return has_started_ ? static_cast<int64_t>(table_->share_read() * static_cast<double>(size)) : 0;
  }
  std::string storage() const override { return compression_; }

 private:
  bool read_row(TableRow& row) override {
    return naming_file(path(), name_of(format_), [&] {
      if (!std::exchange(has_started_, true)) table_->select(selected_, own_row_groups());
      ++row_;
      return table_->next(row, memory_);
    });
  }

  // It also passes over the rows of earlier parts.
  std::vector<int> own_row_groups() {
    std::vector<int> own;
    int64_t start = 0;
    for (int i = 0; i < std::ssize(row_groups_) && start < part_.end; start += row_groups_[i++].bytes) {
      if (start >= part_.begin) own.push_back(i);
      if (start < part_.begin) row_ += row_groups_[i].rows;
    }
    return own;
  }

  std::string compression_;
  int64_t stored_bytes_ = 0;
  std::unique_ptr<arrow_module::Table> table_;
  std::vector<arrow_module::RowGroup> row_groups_;
  bool has_started_ = false;
  int64_t row_ = -1;
};

}  // namespace

std::unique_ptr<TableReader> open_arrow_table(const FilePart& part, TableFormat format) {
  return std::make_unique<ArrowTable>(part, format);
}

std::vector<FilePart> divide_parquet(const Path& path, int64_t part_bytes) {
  if (!UnpackedStream({path}).compression().empty()) return {{path}};
  return ArrowTable({path}, TableFormat::parquet).parts(part_bytes);
}

std::string unpack_with_arrow(const Path& path, const std::string& codec, int64_t unpacked_bytes) {
  const arrow_module::Library& library = arrow_for(path);
  const InputFile file(path);
  const std::string packed = file.first_bytes(file.size());
  std::string unpacked(unpacked_bytes, '\0');
  naming_file(path, codec.c_str(), [&] { library.unpack(codec, packed, unpacked); });
  return unpacked;
}

}  // namespace bert
