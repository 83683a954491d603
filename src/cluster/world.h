#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/errors.h"

namespace bert {

// An error that every rank is throwing, so the job can end in good order and print it once.
class SharedError : public Error {
 public:
  using Error::Error;
};

// The job's ranks, from MPI_Init to MPI_Finalize. Only the main thread may use it, and MPI sees only host memory.
// Every member but the getters and abort() must be called by all ranks.
class World {
 public:
  // Without MPI there is one rank. A login node may not let MPI start.
  enum class Mpi { start, leave_alone };

  explicit World(Mpi mpi = Mpi::start);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  static std::string library_version();

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_root() const { return rank_ == 0; }
  // Among the ranks of this host.
  int local_rank() const { return local_rank_; }
  int local_size() const { return static_cast<int>(neighbours_.size()); }
  int first_rank_of_host() const { return neighbours_.front(); }
  const std::string& host() const { return host_; }

  // Runs `work`, which must not communicate. If it throws on any rank, all ranks throw the first one's error.
  void together(const std::function<void()>& work) const;
  // The same for work that rank 0 does for everyone. All ranks get its result.
  std::string from_root(const std::function<std::string()>& work) const;
  void on_root(const std::function<void()>& work) const;

  void sum(std::span<double> values) const;
  void sum(std::span<int64_t> values) const;
  void sum(std::span<int32_t> values) const;
  int64_t minimum(int64_t value) const;
  int64_t maximum(int64_t value) const { return -minimum(-value); }
  // Every rank's text, by rank; or only those of this host's ranks.
  std::vector<std::string> gather(const std::string& text) const;
  std::vector<std::string> gather_on_host(const std::string& text) const;
  // Sends each rank its run of `counts[rank]` words, and returns the runs that arrive, end to end.
  std::vector<int32_t> exchange(const std::vector<int32_t>& words, const std::vector<int>& counts) const;

  // Ends all ranks at once, after a fault that the others do not know of.
  [[noreturn]] static void abort(ExitStatus status);

 private:
  enum class Blame { rank, nobody };
  void share_failure(const std::function<void()>& work, Blame blame) const;

  bool has_mpi_;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  std::vector<int> neighbours_ = {0};  // the ranks of this host
  std::string host_;
};

}  // namespace bert
