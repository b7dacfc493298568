// Expert parallelism, on each kind of memory.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/harness/checked_moe.h"
#include "tests/harness/moe_loss.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Room = MoeCase::Room;

class Moe : public OnEachDevice {
 protected:
  static bool is_slow() { return GetParam() == WEFT_MEMORY_CUDA && is_simulated(); }

  static void on_ranks(JobShape shape, const std::function<void(const Device&)>& body) {
    if (is_slow()) shape.max_blocks = 2;
    run_job(std::move(shape), [&](Rank& rank) {
      Communicator comm = rank.connect();
      body(Device(comm, GetParam()));
    });
  }

  static void check_random_layers(const JobShape& shape, unsigned count) {
    on_ranks(shape, [&](const Device& device) {
      for (unsigned seed = 1000 * shape.ranks, end = seed + count; seed < end; ++seed)
        MoeLayer(device, MoeCase::random(seed, is_slow() ? 12 : 40, 600)).run();
    });
  }
};
WEFT_ON_EACH_DEVICE(Moe);

TEST_P(Moe, RandomLayersMatchTheDenseReference) {
  for (const int ranks : {1, 2, 3, 8}) check_random_layers({.ranks = ranks}, ranks == 8 ? 8 : 24);
}

TEST_P(Moe, RandomLayersMatchItBetweenHostsOfUnequalSizes) {
  check_random_layers({.ranks = 6, .hosts = {0, 1, 0, 2, 1, 0}, .environment = {"WEFT_NCCL=0"}}, 12);
}

TEST_P(Moe, ManyTokensPassThroughEverySlot) {
  on_ranks({.ranks = 3, .max_blocks = 2}, [](const Device& device) {
    for (const int layout : {WEFT_MOE_BY_EXPERT, WEFT_MOE_BY_RANK})
      MoeLayer(device, {.most_tokens = 1100, .has_equal_tokens = false, .hidden = 8, .layout = layout}).run();
  });
}

TEST_P(Moe, ARowCanBeLongerThanAMessage) {
  for (const std::vector<int>& hosts : {std::vector<int>{}, {0, 1}}) {
    on_ranks({.hosts = hosts, .environment = {"WEFT_NCCL=0"}}, [](const Device& device) {
      MoeLayer(device, {.most_tokens = 3, .hidden = 70'000, .dtype = WEFT_FLOAT32}).run();
      MoeLayer(device,
               {.most_tokens = 3, .hidden = 7168, .cast = WEFT_MOE_FP8, .top_k = 8, .shares_rows = true})
          .run();
    });
  }
}

TEST_P(Moe, ARankCanHaveAThousandExperts) {
  on_ranks({}, [](const Device& device) {
    MoeLayer(device, {.most_tokens = 200, .hidden = 2, .top_k = 4, .local_experts = 1024, .alignment = 2})
        .run();
  });
}

TEST_P(Moe, NobodyNeedsATokenOrAnExpert) {
  on_ranks({.ranks = 3}, [](const Device& device) {
    MoeLayer(device, {.most_tokens = 0}).run();
    MoeLayer(device, {.ids = MoeCase::Ids::none}).run();
  });
}

TEST_P(Moe, ARoutingOutlivesLaterOnes) {
  on_ranks({.ranks = 3}, [](const Device& device) {
    const MoeLayer first(device, {.seed = 1});
    first.route(device.stream());
    MoeLayer(device, {.seed = 2, .most_tokens = 20}).run();
    first.combine(device.stream());
    first.dispatch(device.stream());
    device.finish();
    first.check_rows();
    first.check_sums();
  });
}

TEST_P(Moe, AValueThatIsNotFiniteSpoilsItsGroupInACast) {
  on_ranks({.ranks = 1}, [](const Device& device) {
    const MoeLayer layer(device, {.most_tokens = 1,
                                  .hidden = 384,
                                  .dtype = WEFT_FLOAT32,
                                  .cast = WEFT_MOE_FP8,
                                  .ids = MoeCase::Ids::one_expert});
    std::vector<float> token(384, 2);
    token[5] = INFINITY;
    token[300] = -NAN;
    device.copy(const_cast<void*>(layer.dispatch_args.tokens), token.data(), sizeof(float) * token.size());
    layer.route(device.stream());
    layer.dispatch(device.stream());
    device.finish();
    std::vector<uint8_t> expected(384, 0x7f);
    std::fill_n(&expected[128], 128, 0x7e);
    EXPECT_EQ(device.download(static_cast<uint8_t*>(layer.dispatch_args.rows), 384), expected);
    EXPECT_THAT(device.download(layer.dispatch_args.row_scales, 3),
                ::testing::ElementsAre(::testing::IsNan(), 2.F / 448, ::testing::IsNan()));
  });
}

Error failure_in(const Device& device, const MoeLayer& layer) {
  return error_of([&] {
    layer.route(device.stream());
    layer.dispatch(device.stream());
    layer.combine(device.stream());
    device.finish();
  });
}

const JobShape kSmallJobs[] = {
    {.ranks = 1}, {.ranks = 3}, {.ranks = 3, .hosts = {0, 0, 1}, .environment = {"WEFT_NCCL=0"}}};

TEST_P(Moe, AnIdOutOfRangeNamesItsRankAndToken) {
  for (const JobShape& job : kSmallJobs) {
    for (const int64_t id : {-2L, 2L * job.ranks, 1L << 32}) {
      on_ranks(job, [&](const Device& device) {
        const MoeLayer layer(device, {.room = id < 0 ? Room::capacity : Room::exact});
        if (device.comm().rank() == job.ranks - 1) layer.set_id(5, 1, id);
        const Error error = failure_in(device, layer);
        EXPECT_EQ(error.status(), WEFT_ERROR_ROUTING);
        EXPECT_EQ(error.culprit(), job.ranks - 1);
        EXPECT_THAT(error.what(), HasSubstr("routes its token 5 to expert " + std::to_string(id) + ", but"));
      });
    }
  }
}

TEST_P(Moe, AnOverflowNamesItsRankAndExpert) {
  for (const JobShape& job : kSmallJobs) {
    for (const Room room : {Room::capacity, Room::expert_capacity}) {
      on_ranks(job, [&](const Device& device) {
        const unsigned expert = 2 * job.ranks - 1;
        MoeLayer layer(device, {.seed = expert, .ids = MoeCase::Ids::one_expert, .room = room});
        (room == Room::capacity ? layer.routing.capacity : layer.routing.expert_capacity) = 8 * job.ranks - 1;
        const Error error = failure_in(device, layer);
        EXPECT_EQ(error.status(), WEFT_ERROR_ROUTING);
        EXPECT_EQ(error.culprit(), job.ranks - 1);
        EXPECT_THAT(error.what(), AllOf(HasSubstr("expert " + std::to_string(expert)),
                                        HasSubstr(std::to_string(8 * job.ranks) + " tokens"),
                                        HasSubstr("capacity is " + std::to_string(8 * job.ranks - 1))));
      });
    }
  }
}

TEST_P(Moe, ARankWithAnotherHiddenSizeIsNamed) {
  for (const JobShape& job : std::span(kSmallJobs).subspan(1)) {
    on_ranks(job, [](const Device& device) {
      const Error error =
          failure_in(device, MoeLayer(device, {.hidden = device.comm().rank() == 1 ? 128U : 256U}));
      EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH) << error.what();
      EXPECT_THAT(error.what(),
                  AllOf(HasSubstr("moe_dispatch(hidden=128"), HasSubstr("moe_dispatch(hidden=256")));
      EXPECT_EQ(error.culprit(), 1);
    });
  }
}

TEST_P(Moe, ARankThatStaysAwayIsNamedAtTheDeadline) {
  run_job({.ranks = 3, .max_blocks = 1}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    const MoeLayer layer(device, {});
    layer.route(device.stream());
    if (rank.index() == 1) return rank.await("over");
    check(weft_set_timeout(comm.get(), 1));
    const Error error = error_of([&] {
      layer.combine(device.stream());
      device.finish();
    });
    EXPECT_EQ(error.status(), WEFT_ERROR_TIMEOUT);
    EXPECT_EQ(error.culprit(), 1);
    EXPECT_THAT(error.what(), HasSubstr("moe_combine(hidden=256"));
    rank.meet("heard", 1);
    rank.post("over");
  });
}

TEST_P(Moe, TheOthersGoOnAfterARankIsKilledInMidDispatch) {
  for (const std::vector<int>& hosts : {std::vector<int>{}, {0, 0, 1, 1}}) {
    lose_a_rank_in_mid_dispatch({.ranks = 4, .max_blocks = 1, .hosts = hosts, .environment = {"WEFT_NCCL=0"}},
                                GetParam(), 0);
  }
}

TEST_P(Moe, BadArgumentsLeaveTheCommunicatorUsable) {
  on_ranks({}, [](const Device& device) {
    const auto refusal = [&](const std::function<void(MoeLayer&)>& spoil) {
      MoeLayer layer(device, {});
      spoil(layer);
      const Error error = failure_in(device, layer);
      EXPECT_EQ(error.status(), WEFT_ERROR_INVALID_ARGUMENT);
      device.finish();
      return std::string(error.what());
    };
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.routing.experts = 3; }),
                HasSubstr("3 experts cannot be divided"));
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.routing.top_k = 0; }), HasSubstr("top_k is 0"));
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.routing.sizes = nullptr; }),
                HasSubstr("sizes buffer is null"));
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.routing.max_tokens = 7; }),
                HasSubstr("tokens is 8, but"));
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.dispatch_args.struct_size = 0; }),
                HasSubstr("struct_size"));
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.dispatch_args.hidden = 1 << 22; }),
                HasSubstr("the limit is"));
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.dispatch_args.tokens = layer.dispatch_args.rows; }),
                HasSubstr("overlaps"));
    EXPECT_THAT(refusal([](MoeLayer& layer) { layer.combine_args.dtype = WEFT_INT32; }),
                HasSubstr("not int32"));
    MoeLayer(device, {}).run();
  });
}

TEST(MoeOnHost, AsynchronousCallsRunInTheirOrder) {
  run_job({.ranks = 3}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, WEFT_MEMORY_HOST);
    const MoeLayer layer(device, {.most_tokens = 50, .room = Room::capacity});
    std::array<Request, 3> requests;
    layer.route(requests[0].async());
    layer.dispatch(requests[1].async());
    layer.combine(requests[2].async());
    for (Request& request : requests) request.wait();
    layer.check_rows();
    layer.check_sums();
  });
}

}  // namespace
}  // namespace weft::testing
