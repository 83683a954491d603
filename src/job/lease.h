// A claim on output_dir, since two jobs that wrote to one folder would ruin each other's checkpoints.
#pragma once

#include <optional>
#include <string>
#include <thread>

#include "core/files.h"
#include "core/stopwatch.h"

namespace bert {

// Keeps two jobs out of one output_dir. It uses no file lock, which many cluster file systems lack.
//
// The holder is whoever created the highest `lease-N.json`, and it touches that file every two seconds. Taking over
// is creating the next number, which only one contender can do.
class Lease {
 public:
  explicit Lease(Path output_dir) : folder_(std::move(output_dir)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // False while it is not yet clear whether the holder lives: call it again. A living holder is bad input.
  bool try_acquire();
  bool is_held() const;
  // A job that was frozen for long may wake to find that another has taken over.
  void require_held() const;

 private:
  struct Sighting {
    int64_t number;
    std::filesystem::file_time_type touched;
    Stopwatch since;
  };

  Path path_of(int64_t number) const;
  int64_t highest_number() const;
  bool holder_is_gone(int64_t number);

  Path folder_;
  int64_t number_ = 0;
  std::string content_;
  std::optional<Sighting> sighting_;
  std::jthread heartbeat_;
};

}  // namespace bert
