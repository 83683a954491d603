#include "data/hdf5_file.h"

#include <array>
#include <utility>

#include "core/errors.h"
#include "data/hdf5_library.h"

namespace bert {
namespace {

using namespace hdf5;

hid_t open_file(const Path& path) {
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  if (file >= 0) return file;
  reject("{} is truncated or is not an HDF5 file ({}). Copy the shard again, or leave it out", path.string(),
         last_cause());
}

hid_t open_dataset(hid_t file, const char* name, const Path& path) {
  const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
  if (dataset < 0) reject("{}: cannot open {} ({}). Copy or make the shard again", path.string(), name, last_cause());
  return dataset;
}

// h5py stores booleans as an enumeration.
bool is_integer(hid_t type) { return H5Tget_class(type) == H5T_INTEGER || H5Tget_class(type) == H5T_ENUM; }

bool is_ragged_type(hid_t type) { return H5Tget_class(type) == H5T_VLEN && is_integer(Handle(H5Tget_super(type))); }

[[noreturn]] void damaged(const Path& path, const char* name, int64_t first, int64_t count) {
  reject("{}: rows {} to {} of {} are damaged ({}). Copy or make the shard again", path.string(), first,
         first + count - 1, name, last_cause());
}

void require_readable_filters(hid_t dataset, const char* name, const Path& path) {
  const Handle properties(H5Dget_create_plist(dataset));
  for (int index = 0; index < H5Pget_nfilters(properties); ++index) {
    std::array<char, 64> filter_name{};
    const H5Z_filter_t filter =
        H5Pget_filter2(properties, index, nullptr, nullptr, nullptr, filter_name.size(), filter_name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    reject(
        "{}: {} is compressed with {} (filter {}), which this HDF5 library cannot read. Write the shard again with "
        "h5py's compression='gzip'",
        path.string(), name, filter_name.data(), filter);
  }
}

}  // namespace

std::string Hdf5File::library_version() {
  std::array<unsigned, 3> parts{};
  H5get_libversion(&parts[0], &parts[1], &parts[2]);
  return fmt::format("{}.{}.{}", parts[0], parts[1], parts[2]);
}

template <class Work>
auto Hdf5File::reading(const Work& work) const {
  decltype(work()) result{};
  with_retries([&] {
    const LibraryLock lock;
    // After a fault, HDF5's answers say nothing of the file: a dataset may seem absent, or its rows damaged.
    try {
      if (file_ < 0) file_ = open_file(path_);
      result = work();
    } catch (const std::exception&) {
      if (lock.storage_errno() == 0) throw;
    }
    if (lock.storage_errno() == 0) return;
    if (file_ >= 0) H5Fclose(std::exchange(file_, -1));
    cannot_read(path_, lock.storage_errno());
  });
  return result;
}

Hdf5File::Hdf5File(const Path& path) : path_(path) {
  const InputFile readable(path);  // gives the plainer message for a missing or forbidden file
  reading([] { return true; });
}

Hdf5File::~Hdf5File() {
  const LibraryLock lock;
  if (file_ >= 0) H5Fclose(file_);
}

bool Hdf5File::has(const char* dataset) const {
  return reading([&] { return H5Lexists(file_, dataset, H5P_DEFAULT) > 0; });
}

bool Hdf5File::is_ragged(const char* dataset) const {
  return reading([&] { return is_ragged_type(Handle(H5Dget_type(Handle(open_dataset(file_, dataset, path_))))); });
}

std::vector<int64_t> Hdf5File::shape(const char* dataset, bool ragged) const {
  return reading([&]() -> std::vector<int64_t> {
    const Handle data(open_dataset(file_, dataset, path_));
    const Handle type(H5Dget_type(data));
    if (ragged ? !is_ragged_type(type) : !is_integer(type)) {
      reject("{}: {} does not hold {}", path_.string(), dataset,
             ragged ? "variable-length rows of integers, as input_ids does. Write it so"
                    : "plain integers. Write it as a fixed-width int32 array");
    }
    require_readable_filters(data, dataset, path_);
    const std::vector<hsize_t> extents = extents_of(Handle(H5Dget_space(data)));
    return {extents.begin(), extents.end()};
  });
}

std::string Hdf5File::attribute(const char* name) const {
  return reading([&]() -> std::string {
    if (H5Aexists(file_, name) <= 0) return "";
    const Handle attribute(H5Aopen(file_, name, H5P_DEFAULT));
    const Handle type(H5Aget_type(attribute));
    if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1) return "";
    if (H5Tget_class(type) != H5T_STRING) {
      int64_t number = 0;
      return H5Aread(attribute, H5T_NATIVE_INT64, &number) < 0 ? "" : std::to_string(number);
    }
    std::string text(H5Tget_size(type), '\0');
    if (H5Tis_variable_str(type) <= 0) return H5Aread(attribute, type, text.data()) < 0 ? "" : text.c_str();
    char* held = nullptr;
    text = H5Aread(attribute, type, static_cast<void*>(&held)) < 0 || held == nullptr ? "" : held;
    H5free_memory(held);
    return text;
  });
}

template <class Integer>
std::vector<Integer> Hdf5File::read_rows(const char* dataset, int64_t first, int64_t count) const {
  return reading([&] {
    const Handle data(open_dataset(file_, dataset, path_));
    const Handle file_space(H5Dget_space(data));
    const Handle memory_space(select_rows(file_space, first, count));

    // Read in the file's own type and convert afterwards: converting while reading inflates a large chunk many times.
    const Handle stored_type(H5Dget_type(data));
    const hid_t wanted_type = sizeof(Integer) == 4 ? H5T_NATIVE_INT32 : H5T_NATIVE_INT64;
    const size_t values = H5Sget_simple_extent_npoints(memory_space);
    std::vector<Integer> rows(values * ((H5Tget_size(stored_type) + sizeof(Integer) - 1) / sizeof(Integer)));
    if (values == 0) return rows;
    if (H5Dread(data, stored_type, memory_space, file_space, H5P_DEFAULT, rows.data()) < 0 ||
        H5Tconvert(stored_type, wanted_type, values, rows.data(), nullptr, H5P_DEFAULT) < 0) {
      damaged(path_, dataset, first, count);
    }
    rows.resize(values);
    return rows;
  });
}
template std::vector<int32_t> Hdf5File::read_rows(const char*, int64_t, int64_t) const;
template std::vector<int64_t> Hdf5File::read_rows(const char*, int64_t, int64_t) const;

Table Hdf5File::read_table(const char* dataset, int64_t first, int64_t count) const {
  const std::vector<size_t> no_rows(count + 1);
  if (count == 0) return {.starts = no_rows};
  if (!is_ragged(dataset)) {
    Table table{read_rows(dataset, first, count), no_rows};
    for (int64_t row = 0; row <= count; ++row) table.starts[row] = row * (table.values.size() / count);
    return table;
  }
  return reading([&] {
    const Handle data(open_dataset(file_, dataset, path_));
    const Handle file_space(H5Dget_space(data));
    const Handle memory_space(select_rows(file_space, first, count));
    std::vector<hvl_t> rows(H5Sget_simple_extent_npoints(memory_space));
    const Handle type(H5Tvlen_create(H5T_NATIVE_INT32));
    if (H5Dread(data, type, memory_space, file_space, H5P_DEFAULT, rows.data()) < 0)
      damaged(path_, dataset, first, count);
    Table table{.starts = no_rows};
    for (size_t row = 0; row < rows.size(); ++row) {
      const auto* values = static_cast<const int32_t*>(rows[row].p);
      table.values.insert(table.values.end(), values, values + rows[row].len);
      table.starts.at(row + 1) = table.values.size();
      H5free_memory(rows[row].p);
    }
    return table;
  });
}

}  // namespace bert
