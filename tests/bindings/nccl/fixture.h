// Two ranks of the NCCL front end in one process, over stand-ins for NCCL and the GPU.
#pragma once

#include <gmock/gmock.h>

#include <array>
#include <thread>

#include "tests/bindings/nccl/stand_in.h"

namespace weft::nccl_front {

inline constexpr int kRanks = 2;
inline constexpr Result kSuccess = Result::success;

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
      EXPECT_THAT(rank.synchronize(), ::testing::ElementsAre("weft all_reduce 1"));
    });
  }

  std::array<OpaqueComm, kRanks> comms;
  std::array<Rank, kRanks> ranks{Rank{0, comms.data()}, Rank{1, &comms[1]}};
};

}  // namespace weft::nccl_front
