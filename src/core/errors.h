#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace bert {

enum class ExitStatus { ok = 0, failure = 1, bad_input = 2, diverged = 3, lost_rank = 4 };

// A fault with the exit status that it deserves. The message names the place and the remedy.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message) : std::runtime_error(message), status_(status) {}
  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

inline ExitStatus status_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->status() : ExitStatus::failure;
}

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
