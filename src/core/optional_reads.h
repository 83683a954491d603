// For a look at a file that may be absent or wrong, where that is an answer and not an error.
#pragma once

#include <type_traits>

#include "core/exit_status.h"

namespace bert {

// Gives an empty value in place of bad input. Other faults are still thrown: they say nothing of the file.
template <class Read>
std::invoke_result_t<Read> unless_bad_input(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.status() != ExitStatus::bad_input) throw;
    return {};
  }
}

}  // namespace bert
