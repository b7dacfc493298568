// The stream between two ranks, over loopback, and the watch on its thread.
#include "tools/check/probe/wire.h"

#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "tools/check/probe/cpu_watch.h"

namespace weft::checking {
namespace {

class Stream : public ::testing::Test {
 protected:
  void SetUp() override {
    std::array<std::unique_ptr<NetworkLinks>, 2> links;
    try {
      for (const int rank : {0, 1})
        links[rank] = NetworkLinks::open({.rank = rank, .only_device = "lo", .checksums = Checksums::off});
    } catch (const Failure& failure) {
      GTEST_SKIP() << failure.what();
    }
    const std::array addresses{links[0]->address(), links[1]->address()};
    sender_links = links[0].get();
    for (auto& one : links) {
      one->set_peers("secret", [=](int rank) { return addresses[rank]; });
      wires_.emplace_back(std::move(one), Seconds(30));
    }
  }

  Outcome run(uint32_t round) {
    const std::array send{Task{.probe = Probe::stream, .peer = 1, .sends = true, .seconds = 0.01}};
    const std::array receive{Task{.probe = Probe::stream, .rank = 1, .seconds = 0.01}};
    auto sent = std::async(std::launch::async, [&] { return wires_[0].run(round, send); });
    Outcome outcome = wires_[1].run(round, receive).front();
    EXPECT_EQ(outcome.error + sent.get().front().error, "");
    return outcome;
  }

  NetworkLinks* sender_links = nullptr;

 private:
  std::vector<Wire> wires_;
};

TEST_F(Stream, LeavesWithoutACopy) {
  EXPECT_GT(run(1).gbyte_per_s, 0);
  EXPECT_GT(sender_links->counters().sent_in_place, 0);
  EXPECT_EQ(sender_links->counters().sent_buffered, 0);
}

TEST_F(Stream, ComparesItsSamplesAndNotTheTimedBytes) {
  for (const uint32_t is_sample : {1, 0}) {
    // Ahead of the sender's data goes a message of this round, whose 64 bytes are not the pattern.
    const uint32_t round = 7 + is_sample;
    const std::array<uint32_t, 24> spoiled{round, 4, is_sample};
    Link& data = sender_links->link(1, 1);
    std::memcpy(data.reserve(sizeof spoiled), spoiled.data(), sizeof spoiled);
    data.send();
    EXPECT_EQ(run(round).wrong_bytes > 0, is_sample == 1);
  }
  EXPECT_EQ(run(9).wrong_bytes, 0);
}

TEST(CpuWatch, CountsStallsThatNoQueueCovers) {
  CpuWatch watch;
  const auto share_since = [&](const CpuWatch::Mark& start, double cover) {
    Measured measured;
    watch.account(start, Seconds(cover), measured);
    return measured.cpu_share;
  };
  // A nap that takes ten times as long as it should, and one that does not.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  watch.end_turn(false, std::chrono::milliseconds(2));
  EXPECT_GT(share_since({}, 0), 0.85);
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  watch.end_turn(false, Seconds(1000));
  EXPECT_EQ(share_since({}, 1000), 0);

  const CpuWatch::Mark later = watch.mark();
  watch.end_turn(true, Seconds(0));
  EXPECT_EQ(share_since(later, 1000), 1);
}

}  // namespace
}  // namespace weft::checking
