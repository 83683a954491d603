#include "cluster/world.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cluster/host.h"
#include "core/progress.h"
#include "core/storage_faults.h"

// No return codes are checked here: MPI's default error handler ends the job.

namespace bert {
namespace {

struct Failure {
  bool operator==(const Failure&) const = default;

  ExitStatus status = ExitStatus::failure;
  std::string message;
  bool is_storage_fault = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, status, message, is_storage_fault)

// Where each run starts, and last their total.
std::vector<int> starts_of(const std::vector<int>& counts) {
  std::vector<int> starts = {0};
  for (const int count : counts) starts.push_back(narrow<int>(int64_t{starts.back()} + count));
  return starts;
}

template <class T>
void reduce_in_place(int ranks, std::span<T> values, MPI_Datatype type, MPI_Op op) {
  const progress::Waiting waiting;
  if (ranks > 1) MPI_Allreduce(MPI_IN_PLACE, values.data(), narrow<int>(values.size()), type, op, MPI_COMM_WORLD);
}

}  // namespace

bool is_storage_fault(const std::exception& error) {
  const auto* shared = dynamic_cast<const SharedError*>(&error);
  return shared != nullptr ? shared->is_storage_fault() : dynamic_cast<const StorageFault*>(&error) != nullptr;
}

World::World(Mpi mpi) : has_mpi_(mpi == Mpi::start), host_(host::name()) {
  if (!has_mpi_) return;
  const progress::Waiting waiting;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);

  MPI_Comm host_ranks = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host_ranks);
  int local_size = 0;
  MPI_Comm_rank(host_ranks, &local_rank_);
  MPI_Comm_size(host_ranks, &local_size);
  neighbours_.resize(local_size);
  MPI_Allgather(&rank_, 1, MPI_INT, neighbours_.data(), 1, MPI_INT, host_ranks);
  MPI_Comm_free(&host_ranks);
}

World::~World() {
  const progress::Waiting waiting;
  if (has_mpi_) MPI_Finalize();
}

std::string World::library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  std::string version(text.data());
  std::ranges::replace(version, '\t', ' ');
  return version.substr(0, version.find_first_of(",\n"));
}

void World::share_failure(const std::function<void()>& work, Blame blame) const {
  std::optional<Failure> failure;
  try {
    work();
  } catch (const std::exception& error) {
    failure = {status_of(error), error.what(), is_storage_fault(error)};
  }
  const int64_t first = minimum(failure ? rank_ : size_);
  if (first == size_) return;
  const std::vector<std::optional<Failure>> failures = gather(failure);
  const std::vector<std::string> hosts = gather(host_);
  std::string message = failures[first]->message;
  if (blame == Blame::rank && std::ranges::count(failures, failures[first]) != size_) {
    message += fmt::format(" (rank {} on {})", first, hosts[first]);
  }
  throw SharedError(failures[first]->status, message, failures[first]->is_storage_fault);
}

void World::together(const std::function<void()>& work) const { share_failure(work, Blame::rank); }

void World::on_root(const std::function<void()>& work) const {
  share_failure(
      is_root() ? work : [] {}, Blame::nobody);
}

std::string World::broadcast_bytes(std::string bytes) const {
  const progress::Waiting waiting;
  int size = narrow<int>(bytes.size());
  MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD);
  bytes.resize(size);
  MPI_Bcast(bytes.data(), size, MPI_CHAR, 0, MPI_COMM_WORLD);
  return bytes;
}

void World::sum(std::span<double> values) const { reduce_in_place(size_, values, MPI_DOUBLE, MPI_SUM); }
void World::sum(std::span<int64_t> values) const { reduce_in_place(size_, values, MPI_INT64_T, MPI_SUM); }
void World::sum(std::span<int32_t> values) const { reduce_in_place(size_, values, MPI_INT32_T, MPI_SUM); }

int64_t World::minimum(int64_t value) const {
  reduce_in_place(size_, std::span(&value, 1), MPI_INT64_T, MPI_MIN);
  return value;
}

std::vector<std::string> World::gather_bytes(const std::string& bytes) const {
  const progress::Waiting waiting;
  const int count = narrow<int>(bytes.size());
  std::vector<int> counts(size_);
  MPI_Allgather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, MPI_COMM_WORLD);
  const std::vector<int> starts = starts_of(counts);
  std::string joined(starts.back(), '\0');
  MPI_Allgatherv(bytes.data(), count, MPI_CHAR, joined.data(), counts.data(), starts.data(), MPI_CHAR, MPI_COMM_WORLD);
  std::vector<std::string> by_rank(size_);
  for (int rank = 0; rank < size_; ++rank) by_rank[rank] = joined.substr(starts[rank], counts[rank]);
  return by_rank;
}

std::vector<int32_t> World::exchange(const std::vector<int32_t>& words, const std::vector<int>& counts) const {
  if (size_ == 1) return words;
  const progress::Waiting waiting;
  std::vector<int> arriving(size_);
  MPI_Alltoall(counts.data(), 1, MPI_INT, arriving.data(), 1, MPI_INT, MPI_COMM_WORLD);
  const std::vector<int> send_starts = starts_of(counts);
  const std::vector<int> receive_starts = starts_of(arriving);
  std::vector<int32_t> received(receive_starts.back());
  MPI_Alltoallv(words.data(), counts.data(), send_starts.data(), MPI_INT32_T, received.data(), arriving.data(),
                receive_starts.data(), MPI_INT32_T, MPI_COMM_WORLD);
  return received;
}

void World::abort(ExitStatus status) {
  MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
  std::_Exit(static_cast<int>(status));
}

}  // namespace bert
