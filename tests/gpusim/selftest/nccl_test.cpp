// The NCCL double. Every test runs on all ranks of an MPI job, with one GPU each.
#include <mpi.h>
#include <nccl.h>

#include <chrono>
#include <thread>

#include "selftest/support.h"

#define EXPECT_NCCL(call) EXPECT_EQ(call, ncclSuccess)

namespace {

int rank = 0;
int ranks = 0;

ncclUniqueId shared_id() {
  ncclUniqueId id;
  if (rank == 0) {
    EXPECT_NCCL(ncclGetUniqueId(&id));
  }
  MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
  return id;
}

TEST(NcclStart, RefusesWrongIdsRanksAndSharedGpus) {
  ncclComm_t comm = nullptr;
  ncclUniqueId own_id;
  EXPECT_NCCL(ncclGetUniqueId(&own_id));
  EXPECT_CUDA(cudaSetDevice(rank));
  EXPECT_EQ(ncclCommInitRank(&comm, ranks, own_id, rank), ncclInvalidArgument);
  EXPECT_EQ(ncclCommInitRank(&comm, ranks, ncclUniqueId{}, rank), ncclInvalidArgument);
  EXPECT_EQ(ncclCommInitRank(&comm, ranks, shared_id(), 0), ncclInvalidArgument);
  EXPECT_EQ(ncclCommInitRank(&comm, ranks + 1, shared_id(), rank), ncclInvalidArgument);
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_EQ(ncclCommInitRank(&comm, ranks, shared_id(), rank), ncclInvalidUsage);
  EXPECT_NE(std::string(ncclGetLastError(nullptr)).find("Duplicate GPU"), std::string::npos);
  EXPECT_NCCL(ncclCommInitRank(&comm, 1, own_id, 0));
  int version = 0;
  EXPECT_NCCL(ncclGetVersion(&version));
  EXPECT_EQ(version / 10000, NCCL_MAJOR);
  EXPECT_STREQ(ncclGetErrorString(ncclSuccess), "no error");
}

class Nccl : public testing::Test {
 protected:
  void SetUp() override {
    EXPECT_CUDA(cudaSetDevice(rank));
    stream = new_stream();
    EXPECT_NCCL(ncclCommInitRank(&comm, ranks, shared_id(), rank));
  }

  // Polls as a careful program does. ncclInProgress stands for a timeout.
  ncclResult_t wait(std::chrono::milliseconds limit = std::chrono::seconds(20)) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    while (cudaStreamQuery(stream) == cudaErrorNotReady) {
      ncclResult_t error = ncclSuccess;
      EXPECT_NCCL(ncclCommGetAsyncError(comm, &error));
      if (error != ncclSuccess) return error;
      if (std::chrono::steady_clock::now() > deadline) return ncclInProgress;
    }
    return ncclSuccess;
  }

  ncclResult_t sum(const DeviceArray<float>& values, size_t count = 1) {
    return ncclAllReduce(values.get(), values.get(), count, ncclFloat, ncclSum, comm, stream);
  }

  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
};

TEST_F(Nccl, AllReduce) {
  const int count = 300000;
  const DeviceArray<float> floats(tabulate(count, [](int i) { return static_cast<float>(i + rank); }));
  const DeviceArray<int64_t> longs(1, (int64_t{1} << 40) - rank), least(1);
  EXPECT_NCCL(sum(floats, count));
  EXPECT_NCCL(ncclAllReduce(longs.get(), least.get(), 1, ncclInt64, ncclMin, comm, stream));
  EXPECT_NCCL(ncclAllReduce(longs.get(), longs.get(), 1, ncclInt64, ncclAvg, comm, stream));
  EXPECT_NCCL(wait());
  const int sum_of_ranks = ranks * (ranks - 1) / 2;
  EXPECT_EQ(floats.read(), tabulate(count, [&](int i) { return static_cast<float>(i * ranks + sum_of_ranks); }));
  EXPECT_EQ(least.read()[0], (int64_t{1} << 40) - (ranks - 1));
  EXPECT_EQ(longs.read()[0], ((int64_t{ranks} << 40) - sum_of_ranks) / ranks);
}

TEST_F(Nccl, BroadcastCarriesUnwrittenBytesAsSuch) {
  const DeviceArray<uint8_t> source(3), target(3, 0);
  EXPECT_CUDA(cudaMemsetAsync(source.get(), 10 + rank, 2, stream));
  EXPECT_NCCL(ncclBroadcast(rank == 1 ? source.get() : nullptr, target.get(), 3, ncclUint8, 1, comm, stream));
  EXPECT_NCCL(wait());
  EXPECT_EQ(target.read(), (std::vector<uint8_t>{11, 11, 0xff}));
}

TEST_F(Nccl, ReduceScatterThenAllGatherInPlace) {
  const DeviceArray<float> values(tabulate(2 * ranks, [](int i) { return static_cast<float>(i); }));
  float* share = values.get() + 2 * rank;
  EXPECT_NCCL(ncclReduceScatter(values.get(), share, 2, ncclFloat, ncclSum, comm, stream));
  EXPECT_NCCL(ncclAllGather(share, values.get(), 2, ncclFloat, comm, stream));
  EXPECT_NCCL(wait());
  EXPECT_EQ(values.read(), tabulate(2 * ranks, [](int i) { return static_cast<float>(i * ranks); }));
}

TEST_F(Nccl, AGroupStartsAtItsEndAndJoinsItsStreams) {
  const DeviceArray<float> first(1, 1), second(1, 2);
  EXPECT_NCCL(ncclGroupStart());
  EXPECT_NCCL(sum(first));
  EXPECT_NCCL(ncclAllReduce(second.get(), second.get(), 1, ncclFloat, ncclSum, comm, new_stream()));
  EXPECT_CUDA(cudaStreamQuery(stream));
  EXPECT_NCCL(ncclGroupEnd());
  EXPECT_NCCL(wait());
  EXPECT_EQ(first.read()[0], ranks);
  EXPECT_EQ(second.read()[0], 2 * ranks);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
}

TEST_F(Nccl, ARankInsideMpiDoesNotStarveItsPeers) {
  const DeviceArray<float> values(100000, 1);
  EXPECT_NCCL(sum(values, 100000));
  EXPECT_NCCL(sum(values, 100000));
  if (rank == 0) {
    EXPECT_NCCL(wait());
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_NCCL(wait());
  EXPECT_EQ(values.read().back(), ranks * ranks);
}

TEST_F(Nccl, TheFirstCallWaitsForEveryRank) {
  const auto now = [] { return int64_t{std::chrono::steady_clock::now().time_since_epoch().count()}; };
  const DeviceArray<float> values(1, 1);
  if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  int64_t last_call = now();
  EXPECT_NCCL(sum(values));
  const int64_t returned = now();
  MPI_Allreduce(MPI_IN_PLACE, &last_call, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
  EXPECT_GE(returned, last_call);
  EXPECT_NCCL(wait());
}

TEST_F(Nccl, PollsReturnWhileAPeerIsLate) {
  const DeviceArray<float> values(1, 1);
  EXPECT_NCCL(sum(values));  // connects the ranks
  EXPECT_NCCL(wait());
  if (rank == 0) {
    EXPECT_NCCL(sum(values));
    EXPECT_EQ(wait(std::chrono::milliseconds(20)), ncclInProgress);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) {
    EXPECT_NCCL(sum(values));
  }
  EXPECT_NCCL(wait());
}

TEST_F(Nccl, ArgumentsAndLifetime) {
  const DeviceArray<float> values(1, 1);
  EXPECT_EQ(ncclBroadcast(values.get(), values.get(), 1, ncclFloat, ranks, comm, stream), ncclInvalidArgument);
  EXPECT_EQ(ncclBroadcast(values.get(), values.get(), 1, ncclNumTypes, 0, comm, stream), ncclInvalidArgument);
  EXPECT_NCCL(sum(values));
  EXPECT_NCCL(ncclCommFinalize(comm));
  EXPECT_EQ(values.read()[0], ranks);
  EXPECT_EQ(sum(values), ncclInvalidUsage);
  EXPECT_NCCL(ncclCommDestroy(comm));
  EXPECT_EQ(sum(values), ncclInvalidArgument);
}

// Both strike rank 1 from its second call.
class NcclInjected : public Nccl {
 protected:
  void expect_second_call(ncclResult_t on_rank_1) {
    const DeviceArray<float> values(1, 1);
    EXPECT_NCCL(sum(values));
    EXPECT_NCCL(wait());
    EXPECT_NCCL(sum(values));
    EXPECT_EQ(wait(std::chrono::milliseconds(300)), rank == 1 ? on_rank_1 : ncclInProgress);
    EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
    EXPECT_NCCL(ncclCommAbort(comm));
    EXPECT_CUDA(cudaStreamSynchronize(stream));
  }
};

TEST_F(NcclInjected, Error) { expect_second_call(ncclRemoteError); }
TEST_F(NcclInjected, Hang) { expect_second_call(ncclInProgress); }

// These end the job, so CTest looks for the fault's message.
using NcclFault = Nccl;

TEST_F(NcclFault, Counts) {
  const DeviceArray<float> values(2, 1);
  sum(values, 1 + rank);
  FAIL() << wait();
}

TEST_F(NcclFault, Overlap) {
  const DeviceArray<float> values(8, 1);
  FAIL() << ncclAllGather(values.get() + 1, values.get(), 2, ncclFloat, comm, stream);
}

TEST_F(NcclFault, Unwritten) {
  const DeviceArray<float> values(1);
  sum(values);
  FAIL() << wait();
}

TEST_F(NcclFault, Bounds) {
  const DeviceArray<float> values(1, 1);
  sum(values, 2);
  FAIL() << wait();
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
