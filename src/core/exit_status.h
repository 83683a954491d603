// The exit statuses, and the exception that carries one.
// It needs no library, so that the CUDA kernels build with nvcc alone. core/errors.h has the usual ways to throw.
#pragma once

#include <stdexcept>
#include <string>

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

}  // namespace bert
