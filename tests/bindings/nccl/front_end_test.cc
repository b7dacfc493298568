#include <future>
#include <optional>

#include "tests/bindings/nccl/fixture.h"

namespace weft::nccl_front {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

TEST_F(NcclFrontEnd, TakesEveryCollective) {
  on_each_rank([](Rank& rank) {
    const bool is_root = rank.index == 1;
    const int32_t* const in = rank.values.data();
    std::array<int32_t, kRanks> out{};
    const auto expect = [&](Result result, int32_t first, int32_t second) {
      EXPECT_EQ(result, kSuccess);
      EXPECT_THAT(rank.synchronize(), ElementsAre(StartsWith("weft")));
      EXPECT_THAT(std::exchange(out, {}), ElementsAre(first, second));
    };
    expect(ncclAllReduce(in, out.data(), 2, WEFT_INT32, WEFT_MAX, rank.comm, &rank.stream), 2, 12);
    expect(ncclReduceScatter(in, out.data(), 1, WEFT_INT32, WEFT_SUM, rank.comm, &rank.stream),
           is_root ? 23 : 3, 0);
    expect(ncclReduce(in + 1, out.data(), 1, WEFT_INT32, WEFT_PROD, 1, rank.comm, &rank.stream),
           is_root ? 132 : 0, 0);
    expect(ncclAllGather(in, out.data(), is_root ? 4 : 1, is_root ? WEFT_INT8 : WEFT_INT32, rank.comm,
                         &rank.stream),
           1, 2);
    expect(ncclBroadcast(is_root ? in : nullptr, out.data(), 2, WEFT_INT32, 1, rank.comm, &rank.stream), 2,
           12);
    expect(ncclAlltoAll(in, out.data(), 1, WEFT_INT32, rank.comm, &rank.stream), is_root ? 11 : 1,
           is_root ? 12 : 2);
    expect(ncclGather(in, out.data(), 1, WEFT_INT32, 1, rank.comm, &rank.stream), is_root ? 1 : 0,
           is_root ? 2 : 0);
    expect(ncclScatter(in, out.data(), 1, WEFT_INT32, 1, rank.comm, &rank.stream), is_root ? 12 : 2, 0);
  });
}

TEST_F(NcclFrontEnd, FollowsThePlannerAndReportsWhy) {
  ::setenv("WEFT_PRELOAD_REPORT", "1", 1);
  OpaqueComm earlier;
  stand_in_connect(&earlier, 1);
  ncclCommAbort(&earlier);  // reports the calls of earlier tests
  on_each_rank([](Rank& rank) {
    for (const size_t count : {kLargeCount, size_t{1}, size_t{0}, kLargeCount})
      EXPECT_EQ(rank.sum(count), kSuccess);
    EXPECT_THAT(rank.synchronize(),
                ElementsAre("nccl all_reduce", "weft all_reduce 1", "nccl all_reduce", "nccl all_reduce"));
  });
  ::testing::internal::CaptureStderr();
  for (const Rank& rank : ranks) EXPECT_EQ(ncclCommDestroy(rank.comm), kSuccess);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("took 2 and passed on 6 NCCL calls"),
                    HasSubstr("ncclAllReduce: took 2, passed on 4 (the planner prefers NCCL), 2 (no data)")));
}

TEST_F(NcclFrontEnd, OneThreadStartsAndDrivesSeveralRanksInNestedGroups) {
  const Result result = in_group([&] {
    for (Rank& rank : ranks) {
      rank.send();
      EXPECT_EQ(in_group([&] { rank.sum(); }), kSuccess);
      rank.sum(kLargeCount);
      EXPECT_THAT(rank.stream.launches, IsEmpty());
    }
  });
  EXPECT_EQ(result, kSuccess);
  for (Rank& rank : ranks) {
    EXPECT_THAT(rank.synchronize(), ElementsAre("weft all_reduce 1", "nccl send all_reduce"));
    EXPECT_EQ(rank.values[0], 3);
  }
}

TEST_F(NcclFrontEnd, AGroupOfNcclsCallsStaysWholeAndStartsNothing) {
  Rank& rank = ranks[0];
  EXPECT_EQ(in_group([&] { ncclFutureSignal(rank.comm, &rank.stream), rank.send(); }), kSuccess);
  EXPECT_THAT(rank.synchronize(), ElementsAre("nccl signal send"));
  ncclGroupStart();
  rank.sum();
  EXPECT_EQ(ncclGroupSimulateEnd(nullptr), kSuccess);
  EXPECT_THAT(rank.synchronize(), ElementsAre("simulated all_reduce"));
  EXPECT_EQ(ncclGroupEnd(), Result::invalid_usage);
}

TEST_F(NcclFrontEnd, AGroupsStreamsWaitForEachOther) {
  on_each_rank([](Rank& rank) {
    FakeStream side{"side"};
    EXPECT_EQ(in_group([&] { rank.send(&side), rank.sum(); }), kSuccess);
    EXPECT_THAT(rank.synchronize(), ElementsAre("wait for side", "weft all_reduce 1", "wait for side"));
    EXPECT_THAT(side.launches, ElementsAre("wait for main", "nccl send", "wait for main"));
  });
}

TEST_F(NcclFrontEnd, RanksLaunchAGroupsCommunicatorsInOneOrder) {
  std::array<OpaqueComm, kRanks> others;
  stand_in_connect(others.data(), kRanks);
  on_each_rank([&](Rank& rank) {
    std::array<int32_t, 2> more{};
    const auto other = [&] {
      ncclAllReduce(more.data(), more.data(), 2, WEFT_INT32, WEFT_SUM, &others[rank.index], &rank.stream);
    };
    EXPECT_EQ(in_group([&] { rank.index == 0 ? (rank.sum(), other()) : (other(), void(rank.sum())); }),
              kSuccess);
    ncclCommDestroy(&others[rank.index]);
  });
  EXPECT_EQ(ranks[0].stream.launches.size(), 2);
  EXPECT_EQ(ranks[0].synchronize(), ranks[1].synchronize());
}

TEST_F(NcclFrontEnd, AnInvalidCallSpoilsItsGroupOnly) {
  Rank& rank = ranks[0];
  const Result result = in_group([&] {
    rank.sum();
    EXPECT_EQ(ncclBroadcast(nullptr, nullptr, 1, WEFT_INT32, kRanks, rank.comm, &rank.stream),
              Result::invalid_argument);
  });
  EXPECT_EQ(result, Result::invalid_argument);
  EXPECT_THAT(rank.synchronize(), IsEmpty());
  EXPECT_EQ(ncclSend(nullptr, 1, WEFT_INT32, 0, nullptr, nullptr), Result::invalid_argument);
  start();
}

TEST_F(NcclFrontEnd, ScaledSumsOutliveTheirDestructionInAGroup) {
  on_each_rank([](Rank& rank) {
    int32_t factor = rank.index == 0 ? 10 : -2;
    const Result result = in_group([&] {
      Op op = 0;
      ncclRedOpCreatePreMulSum(&op, &factor, WEFT_INT32, kScalarOnHost, rank.comm);
      rank.sum(1, op), rank.sum(kLargeCount, op);
      ncclRedOpDestroy(op, rank.comm);
    });
    EXPECT_EQ(result, kSuccess);
    EXPECT_THAT(rank.synchronize(), ElementsAre("weft all_reduce 1", "nccl all_reduce"));
    EXPECT_EQ(rank.values[0], 6);
    EXPECT_EQ(rank.comm->live_ops, 0);
  });
}

TEST_F(NcclFrontEnd, WhatWeftCannotReduceIsPassedOn) {
  Rank& rank = ranks[0];
  int64_t factor = 2;
  for (const auto& [type, residence] : {std::pair(WEFT_FLOAT32, 0), std::pair(WEFT_INT64, kScalarOnHost)}) {
    Op op = 0;
    ncclRedOpCreatePreMulSum(&op, &factor, type, residence, rank.comm);
    EXPECT_EQ(rank.sum(1, op, type), kSuccess);
  }
  EXPECT_EQ(rank.sum(1, WEFT_SUM, 99), kSuccess);
  EXPECT_EQ(rank.synchronize(), std::vector<std::string>(3, "nccl all_reduce"));
}

TEST_F(NcclFrontEnd, OrIsAnErrorInReproducibleMode) {
  ::setenv("WEFT_REPRODUCIBLE", "1", 1);
  Rank& rank = ranks[0];
  float factor = 2;
  Op op = 0;
  ncclRedOpCreatePreMulSum(&op, &factor, WEFT_FLOAT32, 0, rank.comm);
  EXPECT_EQ(rank.sum(1, op, WEFT_FLOAT32), Result::invalid_usage);
  EXPECT_THAT(ncclGetLastError(nullptr),
              AllOf(HasSubstr("WEFT_REPRODUCIBLE"), HasSubstr("a scalar in device memory")));
  EXPECT_EQ(in_group([&] { rank.send(), rank.sum(1, op, WEFT_FLOAT32); }), Result::invalid_usage);
  EXPECT_THAT(rank.synchronize(), IsEmpty());

  rank_without_gpu = 1;
  on_each_rank([](Rank& each) { EXPECT_EQ(each.sum(), Result::cuda_error); });
  EXPECT_THAT(rank.synchronize(), IsEmpty());
}

TEST_F(NcclFrontEnd, AllRanksFallBackIfOneCannotStart) {
  rank_without_gpu = 1;
  on_each_rank([](Rank& rank) {
    EXPECT_EQ(rank.sum(), kSuccess);
    EXPECT_THAT(rank.synchronize(), ElementsAre("nccl all_reduce"));
  });
}

TEST_F(NcclFrontEnd, NonBlockingCommunicators) {
  on_each_rank([](Rank& rank) {
    rank.comm->blocking = false;
    EXPECT_EQ(in_group([&] { ncclFutureSignal(rank.comm, &rank.stream), rank.sum(), rank.send(); }),
              Result::in_progress);
    EXPECT_EQ(rank.async_error(), Result::in_progress);
    EXPECT_THAT(rank.synchronize(), ElementsAre("nccl signal", "weft all_reduce 1", "nccl send"));
  });
}

TEST_F(NcclFrontEnd, ANonBlockingGroupsStreamsAreJoinedOnceItIsReady) {
  start();
  on_each_rank([](Rank& rank) {
    rank.comm->blocking = false;
    FakeStream side{"side"};
    EXPECT_EQ(in_group([&] { rank.send(&side), rank.sum(); }), Result::in_progress);
    EXPECT_THAT(rank.stream.launches, ElementsAre("wait for side", "weft all_reduce 1"));
    while (rank.async_error() == Result::in_progress) {
    }
    EXPECT_THAT(rank.synchronize(), ElementsAre("wait for side", "weft all_reduce 1", "wait for side"));
  });
}

TEST_F(NcclFrontEnd, ACallWithAConfigurationIsNcclsAndKeepsItsPlaceInAGroup) {
  on_each_rank([](Rank& rank) {
    const Result result = in_group([&] {
      rank.send();
      std::string algorithms = "ring";
      ConfigExtension second{.value = 2};
      ConfigExtension first{.next = &second, .value = 1};
      const CollConfig config{.size = sizeof config,
                              .magic = kConfigMagic,
                              .extensions = &first,
                              .algorithms = algorithms.c_str()};
      rank.sum_with(&config);
      algorithms[0] = 'X', second.value = 0;
      rank.sum_with(nullptr);
    });
    EXPECT_EQ(result, kSuccess);
    EXPECT_THAT(rank.synchronize(), ElementsAre("weft all_reduce 1", "nccl send all_reduce by ring 1 2"));
    const CollConfig uninitialised{};
    EXPECT_EQ(rank.sum_with(&uninitialised), Result::invalid_argument);
  });
}

TEST_F(NcclFrontEnd, InReproducibleModeAReductionWithAConfigurationIsWefts) {
  ::setenv("WEFT_REPRODUCIBLE", "1", 1);
  on_each_rank([](Rank& rank) {
    const CollConfig config{.size = sizeof config, .magic = kConfigMagic, .launched = &rank};
    EXPECT_EQ(rank.sum_with(&config), kSuccess);
    EXPECT_THAT(rank.synchronize(), ElementsAre("event", "weft all_reduce 1"));
    EXPECT_EQ(rank.values[0], 3);
  });
}

TEST_F(NcclFrontEnd, WeftsFailureIsAnAsynchronousErrorThatNcclItselfDoesNotSee) {
  start();
  on_each_rank([](Rank& rank) {
    EXPECT_EQ(rank.sum(1 + rank.index), kSuccess);
    rank.synchronize();
    EXPECT_EQ(rank.async_error(), Result::invalid_usage);
    EXPECT_THAT(ncclGetLastError(rank.comm), AllOf(HasSubstr("count=1"), HasSubstr("count=2")));
    EXPECT_EQ(rank.sum(), Result::invalid_usage);
    EXPECT_EQ(ncclCommDestroy(rank.comm), kSuccess);
  });
}

TEST_F(NcclFrontEnd, AbortEndsWaitingCallsAndIsNamedByPeers) {
  start();
  EXPECT_EQ(ranks[0].sum(), kSuccess);
  EXPECT_EQ(ncclCommAbort(ranks[0].comm), kSuccess);
  ranks[1].sum(), ranks[1].sum();
  ranks[1].synchronize();
  EXPECT_EQ(ranks[1].async_error(), Result::remote_error);
  EXPECT_THAT(ncclGetLastError(nullptr), HasSubstr("rank 0"));
}

TEST_F(NcclFrontEnd, AbortEndsAStartUpThatWaitsForAPeer) {
  std::future<Result> call = std::async(std::launch::async, [&] { return ranks[0].sum(); });
  EXPECT_EQ(call.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  EXPECT_EQ(ncclCommAbort(ranks[0].comm), kSuccess);
  EXPECT_TRUE(is_error(call.get()));
}

TEST_F(NcclFrontEnd, RevokeEndsWaitingCalls) {
  start();
  EXPECT_EQ(ranks[0].sum(), kSuccess);
  EXPECT_EQ(ncclCommRevoke(ranks[0].comm, 0), kSuccess);
  EXPECT_EQ(weft_wait(std::exchange(ranks[0].stream.requests, {}).at(0)), WEFT_ERROR_ABORTED);
  EXPECT_EQ(ranks[0].async_error(), kSuccess);
  EXPECT_EQ(ranks[0].sum(), Result::invalid_usage);
}

TEST_F(NcclFrontEnd, AFreedHandleMayNameANewCommunicator) {
  start();
  EXPECT_EQ(in_group([&] { ncclCommDestroy(ranks[0].comm), ncclCommAbort(ranks[1].comm); }), kSuccess);
  stand_in_connect(comms.data(), kRanks);
  start();
  EXPECT_EQ(ranks[0].values[0], 6);
}

}  // namespace
}  // namespace weft::nccl_front
