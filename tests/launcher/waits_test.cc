// What the coordinator makes of the waits on the ranks' call pages.
#include <gmock/gmock.h>

#include "launcher/agent/watched_rank.h"
#include "launcher/verdict/diagnosis.h"

namespace weft::launcher {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr Seconds kLongWait{100};

class CallPages : public ::testing::Test {
 protected:
  control::CallPage& page(int rank) { return *pages_.at(rank); }

  std::vector<Wait> waits_of_at_least(Seconds least) {
    JobView job;
    for (const int rank : {0, 1})
      job.update(WatchedRank(rank, {.communicator = 1, .rank = rank, .size = 2}, files_[rank]).read(1));
    return Diagnosis(job).long_waits(least);
  }

 private:
  std::array<FileDescriptor, 2> files_{control::create_call_page(), control::create_call_page()};
  std::array<control::MappedCallPage, 2> pages_{control::map_call_page(files_[0]),
                                                control::map_call_page(files_[1])};
};

TEST_F(CallPages, ACallThatMovesOnAnyRankIsNoLongWait) {
  for (const int rank : {0, 1})
    page(rank).host.note_wait(page(rank).host.enter(Side::host, 1, {}), kLongWait);
  EXPECT_THAT(waits_of_at_least(Deadline::kWarningAfter), SizeIs(1));
  page(1).host.note_wait(1, Seconds(0));
  EXPECT_THAT(waits_of_at_least(Deadline::kWarningAfter), IsEmpty());
}

TEST_F(CallPages, ATransferCountsOnlyWhileItIsWaitedFor) {
  control::ShownCalls& pairs = page(0).pairs;
  pairs.enter(Side::send, 1, {}, 1);
  const uint64_t receive = pairs.enter(Side::receive, 1, {}, 1);
  EXPECT_THAT(waits_of_at_least(Seconds(0)), IsEmpty());
  pairs.note_wait(receive, kLongWait);
  EXPECT_THAT(waits_of_at_least(Deadline::kWarningAfter),
              ::testing::ElementsAre(::testing::Field(&Wait::side, Side::receive)));
  pairs.end_wait(receive);
  EXPECT_THAT(waits_of_at_least(Seconds(0)), IsEmpty());
}

}  // namespace
}  // namespace weft::launcher
