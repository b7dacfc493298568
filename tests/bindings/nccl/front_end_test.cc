#include <gmock/gmock.h>

#include <array>
#include <future>
#include <optional>
#include <thread>

#include "bindings/nccl/scalar.h"
#include "collectives/narrow_float.h"
#include "tests/bindings/nccl/stand_in.h"

namespace weft::nccl_front {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr int kRanks = 2;
constexpr Result kSuccess = Result::success;

struct Rank {
  int index;
  Comm comm;
  FakeStream stream{"main"};
  std::array<int32_t, kRanks> values{index + 1, index + 11};

  Result sum(size_t count = 1, Op op = WEFT_SUM, Type type = WEFT_INT32) {
    return ncclAllReduce(values.data(), values.data(), count, type, op, comm, &stream);
  }
  Result sum_with(const CollConfig* config) {
    return ncclAllReduceConfig(values.data(), values.data(), 1, WEFT_INT32, WEFT_SUM, comm, &stream, config);
  }
  Result send(FakeStream* on = nullptr) {
    return ncclSend(values.data(), 1, WEFT_INT32, 1 - index, comm, on ? on : &stream);
  }
  // Returns what has been launched since the last time.
  std::vector<std::string> synchronize() {
    for (weft_request* const request : std::exchange(stream.requests, {})) weft_wait(request);
    return std::exchange(stream.launches, {});
  }
  Result async_error() const {
    Result error = kSuccess;
    EXPECT_EQ(ncclCommGetAsyncError(comm, &error), kSuccess);
    return error;
  }
};

template <class Body>
Result in_group(const Body& body) {
  ncclGroupStart();
  body();
  return ncclGroupEnd();
}

class NcclFrontEnd : public ::testing::Test {
 protected:
  void SetUp() override {
    ::setenv("WEFT_TIMEOUT", "30", 1);
    stand_in_connect(comms.data(), kRanks);
  }

  void TearDown() override {
    for (Rank& rank : ranks) {
      rank.synchronize();
      if (!rank.comm->freed) ncclCommAbort(rank.comm);
    }
    for (const char* const name : {"WEFT_REPRODUCIBLE", "WEFT_PRELOAD_REPORT"}) ::unsetenv(name);
    rank_without_gpu = rank_with_multicast = -1;
    alloc_status = register_status = WEFT_OK;
    EXPECT_EQ(stand_in_group_depth(), 0);
  }

  void on_each_rank(const std::function<void(Rank&)>& body) {
    std::array<std::jthread, kRanks> threads;
    for (Rank& rank : ranks) threads[rank.index] = std::jthread(body, std::ref(rank));
  }

  void start() {
    on_each_rank([](Rank& rank) {
      EXPECT_EQ(rank.sum(), kSuccess);
      EXPECT_THAT(rank.synchronize(), ElementsAre("weft all_reduce 1"));
    });
  }

  std::array<OpaqueComm, kRanks> comms;
  std::array<Rank, kRanks> ranks{Rank{0, comms.data()}, Rank{1, &comms[1]}};
};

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
  EXPECT_EQ(in_group([&] { stand_in_signal(rank.comm, &rank.stream), rank.send(); }), kSuccess);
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
    EXPECT_EQ(in_group([&] { stand_in_signal(rank.comm, &rank.stream), rank.sum(), rank.send(); }),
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

// Memory from ncclMemAlloc, for calls that are large enough to gain from a window.
struct Buffer {
  static constexpr size_t kCount = size_t{1} << 17;
  static constexpr size_t kBytes = kCount * sizeof(float);

  explicit Buffer(Rank& owner) : rank(owner) {
    EXPECT_EQ(ncclMemAlloc(reinterpret_cast<void**>(&data), kBytes), kSuccess);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { EXPECT_EQ(ncclMemFree(data), kSuccess); }

  Result add_window(int flags = kSymmetricWindow) {
    return ncclCommWindowRegister(rank.comm, data, kBytes, &window, flags);
  }
  // Returns who has run it.
  std::string reduce(size_t count = kCount, Op op = WEFT_SUM) const {
    return taker(ncclAllReduce(data, data, count, WEFT_FLOAT32, op, rank.comm, &rank.stream));
  }
  std::string taker(Result result) const {
    EXPECT_EQ(result, kSuccess);
    return rank.synchronize().at(0).substr(0, 4);
  }

  Rank& rank;
  float* data = nullptr;
  WindowHandle window = nullptr;
};

TEST_F(NcclFrontEnd, OneThreadRegistersSeveralRanksWindowsInAGroup) {
  ranks[1].comm->blocking = false;
  {
    Buffer first(ranks[0]), second(ranks[1]), third(ranks[0]), fourth(ranks[1]);
    const Result result = in_group([&] {
      for (Buffer* const buffer : {&first, &third, &second, &fourth}) buffer->add_window();
      EXPECT_THAT(registered_with_weft(), IsEmpty());
    });
    EXPECT_EQ(result, Result::in_progress);
    EXPECT_EQ(registered_with_weft(), std::vector(4, Buffer::kBytes));
    EXPECT_EQ(ranks[0].comm->live_windows, 2);
  }
  EXPECT_THAT(registered_with_weft(), IsEmpty());
}

TEST_F(NcclFrontEnd, ARankLeavesAWindowByItself) {
  std::array<std::optional<Buffer>, kRanks> buffers;
  on_each_rank([&](Rank& rank) {
    Buffer& buffer = buffers[rank.index].emplace(rank);
    EXPECT_EQ(buffer.add_window(), kSuccess);
    buffer.data[7] = 1.5F;
    EXPECT_EQ(buffer.reduce(), "weft");
    EXPECT_EQ(buffer.data[7], 3);
  });
  EXPECT_EQ(ncclCommWindowDeregister(ranks[0].comm, buffers[0]->window), kSuccess);
  EXPECT_EQ(ranks[0].comm->live_windows, 0);
  buffers[0].reset();
  EXPECT_THAT(registered_with_weft(), ElementsAre(Buffer::kBytes));

  // Rank 1's memory is paired with what rank 0 has freed, so Weft would have to stage.
  EXPECT_EQ(ncclCommWindowDeregister(ranks[1].comm, buffers[1]->window), kSuccess);
  buffers[0].emplace(ranks[0]);
  on_each_rank([&](Rank& rank) {
    EXPECT_EQ(buffers[rank.index]->add_window(), kSuccess);
    EXPECT_EQ(buffers[rank.index]->reduce(), "nccl");
  });
  EXPECT_THAT(registered_with_weft(), ElementsAre(Buffer::kBytes));
}

TEST_F(NcclFrontEnd, AnAllocationIsRegisteredOnceForAllItsWindows) {
  on_each_rank([](Rank& rank) {
    Buffer buffer(rank);
    EXPECT_EQ(ncclCommWindowRegister(rank.comm, buffer.data + 1024, 4096, &buffer.window, 0), kSuccess);
    EXPECT_EQ(ncclCommWindowDeregister(rank.comm, buffer.window), kSuccess);
    EXPECT_EQ(buffer.add_window(), kSuccess);
    EXPECT_EQ(registered_with_weft(), std::vector(kRanks, Buffer::kBytes));
    EXPECT_EQ(buffer.reduce(), "weft");
  });
}

TEST_F(NcclFrontEnd, WithMulticastNcclKeepsWhatItsSymmetricKernelsDo) {
  rank_with_multicast = 1;
  on_each_rank([](Rank& rank) {
    Buffer buffer(rank), plain(rank);
    constexpr size_t kPart = Buffer::kCount / kRanks;
    const auto gather = [&](const Buffer& in, const Buffer& out) {
      return in.taker(ncclAllGather(in.data, out.data, kPart, WEFT_FLOAT32, rank.comm, &rank.stream));
    };
    const auto scatter = [&](const Buffer& in, const Buffer& out) {
      return in.taker(
          ncclReduceScatter(in.data, out.data, kPart, WEFT_FLOAT32, WEFT_AVG, rank.comm, &rank.stream));
    };
    EXPECT_EQ(buffer.add_window(), kSuccess);
    EXPECT_EQ(plain.add_window(0), kSuccess);
    EXPECT_EQ(buffer.reduce(), "nccl");
    EXPECT_EQ(gather(plain, buffer), "nccl");
    EXPECT_EQ(scatter(buffer, plain), "nccl");

    EXPECT_EQ(plain.reduce(), "weft");
    EXPECT_EQ(gather(buffer, plain), "weft");
    EXPECT_EQ(scatter(plain, buffer), "weft");
    EXPECT_EQ(buffer.reduce(Buffer::kCount / 2), "weft");
    EXPECT_EQ(buffer.reduce(Buffer::kCount, WEFT_MAX), "weft");
    EXPECT_EQ(ncclCommWindowDeregister(rank.comm, buffer.window), kSuccess);
    EXPECT_EQ(buffer.reduce(), "weft");
  });
}

TEST_F(NcclFrontEnd, ButNoReductionInReproducibleMode) {
  ::setenv("WEFT_REPRODUCIBLE", "1", 1);
  rank_with_multicast = 1;
  on_each_rank([](Rank& rank) {
    Buffer buffer(rank);
    EXPECT_EQ(buffer.add_window(), kSuccess);
    EXPECT_EQ(buffer.reduce(), "weft");
  });
}

TEST_F(NcclFrontEnd, AWindowThatWeftCannotShareStaysNccls) {
  for (const bool is_refused : {false, true}) {
    Buffer first(ranks[0]);
    alloc_status = is_refused ? WEFT_OK : WEFT_ERROR_CUDA;
    register_status = is_refused ? WEFT_ERROR_UNSUPPORTED : WEFT_OK;
    Buffer second(ranks[1]);
    alloc_status = WEFT_OK;
    on_each_rank([&](Rank& rank) {
      Buffer& buffer = rank.index == 0 ? first : second;
      EXPECT_EQ(buffer.add_window(), kSuccess);
      EXPECT_EQ(buffer.reduce(), "nccl");
      EXPECT_EQ(ncclCommWindowDeregister(rank.comm, buffer.window), kSuccess);
    });
    EXPECT_THAT(registered_with_weft(), IsEmpty());
  }
}

TEST_F(NcclFrontEnd, WhereNcclMakesNoWindowNoRankIsWaitedFor) {
  Buffer buffer(ranks[0]);
  EXPECT_EQ(ncclCommWindowRegister(ranks[0].comm, nullptr, 1, &buffer.window, 0), Result::invalid_argument);
  ranks[0].comm->has_windows = false;
  EXPECT_EQ(buffer.add_window(), kSuccess);
  EXPECT_EQ(buffer.window, nullptr);
  EXPECT_THAT(registered_with_weft(), IsEmpty());
}

template <class Float>
void expect_every_value(Type type) {
  for (unsigned bits = 0; bits < 1U << (8 * sizeof(Float)); ++bits) {
    const Float value{static_cast<decltype(Float::bits)>(bits)};
    ASSERT_THAT(read_factor(&value, type).value_or(0), ::testing::NanSensitiveDoubleEq(value.to_float()))
        << bits;
  }
}

TEST(NcclScalars, AreReadExactlyOrNotAtAll) {
  expect_every_value<Float16>(WEFT_FLOAT16);
  expect_every_value<BFloat16>(WEFT_BFLOAT16);
  expect_every_value<Float8E4M3>(WEFT_FLOAT8_E4M3);
  expect_every_value<Float8E5M2>(WEFT_FLOAT8_E5M2);
  const std::array<uint64_t, 2> wide{~uint64_t{0}, (uint64_t{1} << 53) + 1};
  EXPECT_EQ(read_factor(wide.data(), WEFT_UINT64), -1.0);
  EXPECT_EQ(read_factor(&wide[1], WEFT_UINT64), std::nullopt);
}

}  // namespace
}  // namespace weft::nccl_front
