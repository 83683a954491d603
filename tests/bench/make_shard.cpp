// Writes a shard of random, full-length rows in NVIDIA's layout, for timing where there is no data and no h5py.
#include <hdf5.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "core/random.h"

int main(int argc, char** argv) {
  const int64_t rows = argc == 5 ? std::atoll(argv[2]) : 0;
  const int64_t length = argc == 5 ? std::atoll(argv[3]) : 0;
  const int64_t vocabulary = argc == 5 ? std::atoll(argv[4]) : 0;
  if (rows < 1 || length < 8 || vocabulary < 2) {
    std::fputs("usage: make_shard PATH ROWS LENGTH VOCABULARY\nLENGTH is at least 8.\n", stderr);
    return 2;
  }
  const hid_t file = H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  bool is_written = file >= 0;
  const auto write = [&](const char* name, int64_t columns, const auto& value_at) {
    if (!is_written) return;
    std::vector<int32_t> values(rows * columns);
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<int32_t>(value_at(i % columns));
    const hsize_t shape[] = {static_cast<hsize_t>(rows), static_cast<hsize_t>(columns)};
    const hid_t space = H5Screate_simple(2, shape, nullptr);
    const hid_t dataset = H5Dcreate2(file, name, H5T_NATIVE_INT32, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    is_written = H5Dwrite(dataset, H5T_NATIVE_INT32, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) >= 0;
    H5Dclose(dataset);
    H5Sclose(space);
  };
  uint64_t draws = 0;
  const auto any_token = [&](int64_t) { return 1 + bert::child_key(0, draws++) % (vocabulary - 1); };
  const int64_t predictions = length * 5 / 32;  // 20 of 128, as in NVIDIA's shards
  write("input_ids", length, any_token);
  write("input_mask", length, [](int64_t) { return 1; });
  write("segment_ids", length, [&](int64_t position) { return 2 * position / length; });
  write("masked_lm_positions", predictions, [](int64_t index) { return 1 + 6 * index; });
  write("masked_lm_ids", predictions, any_token);
  write("next_sentence_labels", 1, [&](int64_t) { return bert::child_key(0, draws++) % 2; });
  if (is_written && H5Fclose(file) >= 0) return 0;
  std::fprintf(stderr, "%s could not be written. Choose a folder that exists and has room\n", argv[1]);
  return 2;
}
