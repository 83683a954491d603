// Writes a shard of random, full-length rows in NVIDIA's layout, for timing where there is no data and no h5py.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "core/errors.h"
#include "core/random.h"
#include "data/hdf5_writer.h"

namespace bert {
namespace {

void make_shard(const Path& path, int64_t rows, int64_t length, int64_t vocabulary) {
  if (rows < 1 || length < 8 || vocabulary < 2) reject("give a row, a LENGTH of 8 and a VOCABULARY of 2 at least");
  Hdf5Writer file(path);
  const auto write = [&](const char* name, int64_t columns, const auto& value_at) {
    std::vector<int32_t> values(rows * columns);
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<int32_t>(value_at(i % columns));
    file.create(name, Hdf5Writer::Type::int32, {rows, columns});
    file.write_rows(name, 0, rows, values.data());
  };
  uint64_t draws = 0;
  const auto any_token = [&](int64_t) { return 1 + child_key(0, draws++) % (vocabulary - 1); };
  const int64_t predictions = length * 5 / 32;  // 20 of 128, as in NVIDIA's shards
  write("input_ids", length, any_token);
  write("input_mask", length, [](int64_t) { return 1; });
  write("segment_ids", length, [&](int64_t position) { return 2 * position / length; });
  write("masked_lm_positions", predictions, [](int64_t index) { return 1 + 6 * index; });
  write("masked_lm_ids", predictions, any_token);
  write("next_sentence_labels", 1, [&](int64_t) { return child_key(0, draws++) % 2; });
  file.finish();
}

}  // namespace
}  // namespace bert

int main(int argc, char** argv) try {
  if (argc != 5) bert::reject("usage: make_shard PATH ROWS LENGTH VOCABULARY");
  bert::make_shard(argv[1], std::atoll(argv[2]), std::atoll(argv[3]), std::atoll(argv[4]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return static_cast<int>(bert::status_of(error));
}
