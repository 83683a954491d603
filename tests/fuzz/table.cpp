// A table in text: CSV, TSV, JSON Lines or a JSON array, packed or not. The first byte picks the options.
#include "tests/fuzz/table_rows.h"

namespace bert::fuzzing {

void try_input(std::string_view input) {
  const uint8_t options = take_byte(input);
  read_table(write_file("table", input), {.is_corpus = (options & 1) != 0, .has_header = (options & 2) == 0});
}

}  // namespace bert::fuzzing
