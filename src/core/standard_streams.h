// What becomes of a program whose standard output is closed, full or gone.
#pragma once

#include <string_view>

namespace bert {

// Call it first. Otherwise the first file opened takes the number of a closed stream, and is sent the log.
void reserve_standard_streams();

// For a program whose work goes to files: a reader that has gone costs it only the log.
void outlive_standard_output();

// For a program whose result is what it prints. Throws if any of that was lost.
void require_printed();
// Prints part of such a result, and then calls require_printed().
void print_text(std::string_view text);

}  // namespace bert
