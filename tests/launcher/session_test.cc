// The heartbeats of a stream whose coordinator has many.
#include "launcher/wire/session.h"

#include <gtest/gtest.h>

#include <thread>

namespace weft::launcher {
namespace {

class IdleSession : public ::testing::Test {
 protected:
  static constexpr Seconds kPeriod{0.005};

  IdleSession() {
    hub.set_idle_period(kLongestTimeout);
    hub.attach([this](SharedFrame frame) { down.push_back(std::move(frame)); });
    agent.attach([this](SharedFrame frame) { up.push_back(std::move(frame)); });
    run();
    frames = 0;
  }

  // For many periods.
  void run() {
    for (int round = 0; round < 10; ++round) {
      std::this_thread::sleep_for(2 * kPeriod);
      hub.beat();
      agent.beat();
      frames += down.size() + up.size();
      for (const SharedFrame& frame : std::exchange(down, {})) {
        if (!is_cut) agent.accept(*frame);
      }
      for (const SharedFrame& frame : std::exchange(up, {})) {
        if (!is_cut) hub.accept(*frame);
      }
    }
  }

  Session hub{kPeriod};
  Session agent{kPeriod};
  std::vector<SharedFrame> down;
  std::vector<SharedFrame> up;
  size_t frames = 0;
  bool is_cut = false;
};

TEST_F(IdleSession, SendsNothingAndIsNotSilent) {
  run();
  EXPECT_EQ(frames, 0);
  EXPECT_LE(hub.silence(), kPeriod);
  EXPECT_LE(agent.silence(), kPeriod);
}

TEST_F(IdleSession, ConfirmsAMessageWithOneFrame) {
  for (Session* sender : {&hub, &agent}) {
    sender->send({});
    run();
    EXPECT_EQ(std::exchange(frames, 0), 2);
    EXPECT_TRUE(sender->is_all_confirmed());
    EXPECT_LE(std::max(hub.silence(), agent.silence()), kPeriod);
  }
}

TEST_F(IdleSession, IsSilentOnceAFrameGoesUnanswered) {
  is_cut = true;
  hub.send({});
  run();
  EXPECT_GE(hub.silence(), 20 * kPeriod);
  EXPECT_LE(agent.silence(), kPeriod);
}

}  // namespace
}  // namespace weft::launcher
