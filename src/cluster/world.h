// The job's ranks, and all that they say to each other through MPI. Gradients alone take another way: see
// device/communicator.h.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cluster/message.h"
#include "core/errors.h"

namespace bert {

// An error that every rank is throwing, so the job can end in good order and print it once.
class SharedError : public Error {
 public:
  SharedError(ExitStatus status, const std::string& message, bool is_storage_fault = false)
      : Error(status, message), is_storage_fault_(is_storage_fault) {}
  bool is_storage_fault() const { return is_storage_fault_; }

 private:
  bool is_storage_fault_;
};

// Whether this is a StorageFault, or was one on the rank that met it.
bool is_storage_fault(const std::exception& error);

// It lives from MPI_Init to MPI_Finalize. Only the main thread may use it, and MPI sees only host memory.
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
  // The same for work that rank 0 does for everyone.
  void on_root(const std::function<void()>& work) const;

  // These three carry any value that cluster/message.h can. The first gives all ranks the result of rank 0's work.
  template <class Work, class Value = std::invoke_result_t<Work>>
  Value from_root(const Work& work) const {
    Value value{};
    on_root([&] { value = work(); });
    if (size_ > 1) value = from_message<Value>(broadcast_bytes(to_message(value)));
    return value;
  }
  // Every rank's value, by rank.
  template <class Value>
  std::vector<Value> gather(const Value& mine) const {
    if (size_ == 1) return {mine};
    std::vector<Value> all;
    for (const std::string& bytes : gather_bytes(to_message(mine))) all.push_back(from_message<Value>(bytes));
    return all;
  }
  // Only those of this host's ranks.
  template <class Value>
  std::vector<Value> gather_on_host(const Value& mine) const {
    const std::vector<Value> all = gather(mine);
    std::vector<Value> local;
    local.reserve(neighbours_.size());
    for (const int rank : neighbours_) local.push_back(all[rank]);
    return local;
  }

  void sum(std::span<double> values) const;
  void sum(std::span<int64_t> values) const;
  void sum(std::span<int32_t> values) const;
  int64_t minimum(int64_t value) const;
  int64_t maximum(int64_t value) const { return -minimum(-value); }
  // Sends each rank its run of `counts[rank]` words, and returns the runs that arrive, end to end.
  std::vector<int32_t> exchange(const std::vector<int32_t>& words, const std::vector<int>& counts) const;

  // Ends all ranks at once, after a fault that the others do not know of.
  [[noreturn]] static void abort(ExitStatus status);

 private:
  enum class Blame { rank, nobody };
  void share_failure(const std::function<void()>& work, Blame blame) const;
  std::string broadcast_bytes(std::string bytes) const;
  std::vector<std::string> gather_bytes(const std::string& bytes) const;

  bool has_mpi_;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  std::vector<int> neighbours_ = {0};  // the ranks of this host
  std::string host_;
};

}  // namespace bert
