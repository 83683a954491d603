// The two ways to throw an error. Which one is used decides the program's exit status.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "core/exit_status.h"

namespace bert {

// The user's arguments, config, data or launch are at fault.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ExitStatus::bad_input, fmt::format(format, std::forward<Args>(args)...));
}

// The system or this program is at fault.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ExitStatus::failure, fmt::format(format, std::forward<Args>(args)...));
}

template <class To, class From>
To narrow(From value) {
  if (!std::in_range<To>(value)) fail("the size {} does not fit in {} bytes", value, sizeof(To));
  return static_cast<To>(value);
}

}  // namespace bert
