// With a failure handler, nothing behind a failed call runs until the rank aborts.
#include <gmock/gmock.h>

#include <future>

#include "tests/harness/checked_moe.h"
#include "tests/runtime/cuda/graph.h"
#include "tests/runtime/cuda/paths.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

class Holder {
 public:
  explicit Holder(Rank& rank, int hold_streams = 0) : comm(options_for(rank, hold_streams)) {}

  void sum(size_t count = 1) { comm.all_reduce(std::span(data.get(), count), WEFT_SUM, device.stream()); }
  void pass(int peer, size_t count = 1) {
    const std::span part(data.get(), count);
    comm.rank() < peer ? comm.recv(part, peer, device.stream()) : comm.send(part, peer, device.stream());
  }
  bool has_heard(std::chrono::milliseconds limit) const {
    return verdict_.wait_for(limit) == std::future_status::ready;
  }
  std::string verdict() const { return has_heard(30s) ? verdict_.get() : "the handler has not been called"; }

  void expect_hold(const std::string& words, const std::function<void()>& before_abort = [] {}) {
    auto* const stream = static_cast<cudaStream_t>(device.stream());
    EXPECT_THAT(verdict(), HasSubstr(words));
    EXPECT_NE(weft_comm_error(comm.get()), WEFT_OK);
    std::this_thread::sleep_for(1500ms);  // longer than a kernel without a handler stays
    EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
    before_abort();
    comm.abort();
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  }

 private:
  weft_options options_for(Rank& rank, int hold_streams) {
    weft_options options = rank.options();
    options.failure_handler = [](void* heard, const char* verdict) {
      static_cast<std::promise<std::string>*>(heard)->set_value(verdict);  // throws if it is called twice
    };
    options.failure_context = &heard_;
    options.hold_streams = hold_streams;
    return options;
  }

  std::promise<std::string> heard_;
  std::shared_future<std::string> verdict_ = heard_.get_future();

 public:
  Communicator comm;
  Device device{comm, WEFT_MEMORY_CUDA};
  std::shared_ptr<int> data = device.upload(std::vector(1'000'000, 1));
};

class HeldStreams : public OnEachPath {
 protected:
  // The call works once. Then the last rank aborts in its place, after the others have issued it.
  static void lose_a_rank(int ranks, bool replays, const std::function<void(Holder&)>& call) {
    run_job(on_path({.ranks = ranks}), [&](Rank& rank) {
      Holder holder(rank);
      std::optional<Graph> graph;
      if (replays) graph.emplace(holder.device.stream(), [&] { call(holder); });
      const auto issue = [&] { graph ? graph->launch() : call(holder); };
      issue();
      holder.device.finish();
      const bool is_victim = rank.index() == ranks - 1;
      if (!is_victim) issue();
      rank.meet("issued");
      // A peer that has aborted goes on, and may complete this rank's call.
      const auto meet = [&] { rank.meet("held", ranks - 1); };
      is_victim ? holder.comm.abort() : holder.expect_hold("rank " + std::to_string(ranks - 1), meet);
      rank.meet("over");
    });
  }
};
WEFT_ON_EACH_PATH(HeldStreams);

TEST_P(HeldStreams, BehindAShortCall) {
  lose_a_rank(2, false, [](Holder& holder) { holder.sum(); });
}
TEST_P(HeldStreams, BehindALongCall) {
  lose_a_rank(4, false, [](Holder& holder) { holder.sum(1'000'000); });
}
TEST_P(HeldStreams, BehindAReplay) {
  lose_a_rank(4, true, [](Holder& holder) { holder.sum(1000); });
}
TEST_P(HeldStreams, BehindAReceive) {
  for (const bool replays : {false, true})
    lose_a_rank(2, replays, [](Holder& holder) { holder.pass(1 - holder.comm.rank()); });
}

TEST_F(OnGpu, ASingleRanksStreamIsHeldBehindABadRouting) {
  run_job({.ranks = 1}, [](Rank& rank) {
    Holder holder(rank);
    const MoeLayer layer(holder.device, {.room = MoeCase::Room::capacity});
    layer.set_id(5, 1, 99);
    layer.route(holder.device.stream());
    holder.expect_hold("to expert 99");
  });
}

TEST_P(HeldStreams, AMismatchReachesTheHandlerEvenIfNcclHasCompletedIt) {
  for (const bool transfers : {false, true}) {
    run_job(on_path({.ranks = 2}), [&](Rank& rank) {
      Holder holder(rank);
      const size_t count = rank.index() == 0 ? 4 : 3;
      try {
        transfers ? holder.pass(1 - rank.index(), count) : holder.sum(count);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the verdict came while NCCL was connecting
      }
      // A send may be over before its receiver looks.
      if (!transfers || rank.index() == 0) {
        EXPECT_THAT(holder.verdict(), HasSubstr("mismatch"));
      }
      rank.meet("heard");
      holder.comm.abort();
    });
  }
}

TEST_P(HeldStreams, AFailedHostCallIsOnlyAnErrorButTheNextCudaCallIsHandled) {
  run_job(on_path({.ranks = 2}), [](Rank& rank) {
    Holder holder(rank);
    holder.sum();
    holder.device.finish();
    rank.meet("idle");
    std::vector<int> values(1 + rank.index());
    EXPECT_EQ(error_of([&] { holder.comm.all_reduce(values); }).status(), WEFT_ERROR_MISMATCH);
    EXPECT_FALSE(holder.has_heard(1s));
    EXPECT_EQ(error_of([&] { holder.sum(); }).status(), WEFT_ERROR_MISMATCH);
    EXPECT_TRUE(holder.has_heard(0s));
  });
}

TEST_P(HeldStreams, NotByTheRanksOwnAbort) {
  run_job(on_path({.ranks = 2}), [](Rank& rank) {
    Holder holder(rank);
    if (rank.index() == 0) {
      holder.sum();
      holder.comm.abort();
      EXPECT_EQ(error_of([&] { holder.device.finish(); }).status(), WEFT_ERROR_ABORTED);
      EXPECT_FALSE(holder.has_heard(0s));
    }
    rank.meet("over");
  });
}

TEST_F(OnGpu, TheOptionToHoldStreamsWinsOverTheSetting) {
  run_job({.ranks = 2, .environment = {"WEFT_ON_FAILURE=raise"}}, [](Rank& rank) {
    Holder holder(rank, rank.index());
    holder.sum(1 + rank.index());
    if (rank.index() == 1) return holder.expect_hold("mismatch");
    EXPECT_EQ(error_of([&] { holder.device.finish(); }).status(), WEFT_ERROR_MISMATCH);
    EXPECT_FALSE(holder.has_heard(500ms));
  });
}

}  // namespace
}  // namespace weft::testing
