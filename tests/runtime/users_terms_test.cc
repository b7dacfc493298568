// What a program tells Weft of itself comes back in verdicts.
#include <gmock/gmock.h>

#include <thread>

#include "tests/harness/job.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(UsersTerms, AVerdictHasGlobalRanksTheLabelTheStackAndTheTimeoutsName) {
  run_job({}, [](Rank& rank) {
    constexpr std::array kGlobal{4, 9};
    weft_options options = rank.options();
    options.global_ranks = kGlobal.data();
    options.timeout_name = "the trainer's patience";
    Communicator comm(options);
    check(weft_set_timeout(comm.get(), 2));
    if (rank.index() == 1) {
      weft_set_stack("load_batch (data.c:7)");
      return rank.await("failed");
    }
    weft_set_call_label("for the loss, at train.c:12");
    const Error error = error_of([&] { comm.barrier(); });
    rank.post("failed");
    EXPECT_EQ(error.culprit(), 1);
    EXPECT_THAT(error.what(),
                AllOf(HasSubstr("global rank 9 "), HasSubstr("barrier for the loss, at train.c:12"),
                      HasSubstr("last seen in load_batch (data.c:7)"),
                      HasSubstr("raise the trainer's patience"), Not(HasSubstr("WEFT_TIMEOUT"))));
  });
}

TEST(UsersTerms, AWaitIsExplainedAndTheCallGoesOn) {
  for (const bool agents : {true, false}) {
    run_job({.ranks = 3, .agents = agents}, [](Rank& rank) {
      Communicator comm = rank.connect();
      EXPECT_EQ(weft_explain_wait(comm.get()), WEFT_OK);
      rank.meet("asked");
      if (rank.index() == 2) rank.await("explained");
      weft_request* request = nullptr;
      check(weft_barrier(comm.get(), weft_async(&request)));
      if (rank.index() == 1) rank.post("entered");
      if (rank.index() == 0) {
        rank.await("entered");
        EXPECT_EQ(weft_test_for(request, 0.5), 0);
        EXPECT_EQ(error_of([&] { check(weft_explain_wait(comm.get())); }).culprit(), 2);
        rank.post("explained");
      }
      check(weft_wait(request));
    });
  }
}

}  // namespace
}  // namespace weft::testing
