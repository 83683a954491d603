// An MDS shard, or the index.json beside a sound one. The first byte says which.
#include "tests/fuzz/table_rows.h"

namespace bert::fuzzing {

void try_input(std::string_view input) {
  using namespace std::string_view_literals;
  constexpr std::string_view kSoundShard =
      "\1\0\0\0\x53\0\0\0\x5A\0\0\0"
      R"({"column_encodings":["str"],"column_names":["a"],"column_sizes":[null]})"
      "\3\0\0\0owl"sv;
  const bool is_index = take_byte(input) % 2 == 1;
  std::filesystem::remove("index.json");
  if (is_index) write_file("index.json", input);
  read_table(write_file("a.mds", is_index ? kSoundShard : input), {});
}

}  // namespace bert::fuzzing
