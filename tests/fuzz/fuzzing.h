// What the fuzz targets share. A refusal with status 2 is the right answer to bad input, and anything else is a find.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "core/errors.h"
#include "core/files.h"

namespace bert::fuzzing {

// Each target defines this.
void try_input(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

// 0 once the input has run out.
inline uint8_t take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  return std::exchange(input, input.substr(1))[0];
}

// In the working directory, which tests/fuzz/run makes for the purpose.
inline Path write_file(const char* name, std::string_view content) {
  OutputFile(name).write(content);
  return name;
}

}  // namespace bert::fuzzing

// NOLINTNEXTLINE(misc-definitions-in-headers): a target is one source file
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    bert::fuzzing::try_input({reinterpret_cast<const char*>(data), size});
  } catch (const bert::Error& error) {
    bert::fuzzing::require(error.status() == bert::ExitStatus::bad_input);
  }
  return 0;
}
