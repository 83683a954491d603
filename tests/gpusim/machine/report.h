// The simulator's two kinds of message, both on stderr.
#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

namespace gpusim {

constexpr int kFaultStatus = 70;  // none of the product's own exit statuses

void print_message(const std::string& message);
[[noreturn]] void exit_with_fault(const std::string& message);

// For what real hardware would answer with a crash, a hang or wrong numbers.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  exit_with_fault(fmt::format(format, std::forward<Args>(args)...));
}

// For misuse that the real library answers with a status: says why, and returns that status.
template <class Status, class... Args>
Status refuse(Status status, fmt::format_string<Args...> format, Args&&... args) {
  print_message(fmt::format(format, std::forward<Args>(args)...));
  return status;
}

}  // namespace gpusim
