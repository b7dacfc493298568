// Sends, receives and the uneven collectives.
#include <gmock/gmock.h>

#include <numeric>

#include "tests/harness/device.h"
#include "tests/harness/job.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::vector<int> message(int from, int to, size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 1'000'000 * (10 * from + to));
  return values;
}

// Some are empty, and some longer than any link or pipe holds.
size_t uneven_count(int from, int to) {
  return std::array<size_t, 5>{3, 0, 700'001, 1, 40'000}[(2 * from + to) % 5];
}

void check_ring(const Device& device) {
  Communicator& comm = device.comm();
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  for (const size_t count : {0, 5, 3'000'000}) {
    const auto out = device.upload(message(comm.rank(), next, count + 7));
    const auto in = device.upload(std::vector<int>(count + 7));
    // Two each way, which must keep their order.
    comm.exchange(
        std::array{send_to(next, std::span(out.get(), count)), send_to(next, std::span(out.get() + count, 7)),
                   recv_from(previous, std::span(in.get(), count)),
                   recv_from(previous, std::span(in.get() + count, 7))},
        device.stream());
    EXPECT_TRUE(device.download(in.get(), count + 7) == message(previous, comm.rank(), count + 7)) << count;
  }
}

void check_all_to_all_v(const Device& device) {
  Communicator& comm = device.comm();
  std::vector<size_t> sent;
  std::vector<size_t> received;
  std::vector<int> input;
  std::vector<int> expected;
  for (int peer = 0; peer < comm.size(); ++peer) {
    std::ranges::copy(message(comm.rank(), peer, sent.emplace_back(uneven_count(comm.rank(), peer))),
                      std::back_inserter(input));
    std::ranges::copy(message(peer, comm.rank(), received.emplace_back(uneven_count(peer, comm.rank()))),
                      std::back_inserter(expected));
  }
  const auto in = device.upload(input);
  const auto out = device.upload(std::vector<int>(expected.size()));
  comm.all_to_all_v({in.get(), input.size()}, sent, std::span(out.get(), expected.size()), received,
                    device.stream());
  EXPECT_TRUE(device.download(out.get(), expected.size()) == expected);
}

// In place, with the parts in reverse order and gaps between them.
void check_all_gather_v(const Device& device) {
  Communicator& comm = device.comm();
  std::vector<size_t> counts(comm.size());
  std::vector<size_t> offsets(comm.size());
  std::vector<int> before;
  std::vector<int> expected;
  for (int peer = comm.size(); peer-- > 0;) {
    offsets[peer] = expected.size() + 1;
    before.resize(offsets[peer], -1);
    expected.resize(offsets[peer], -1);
    const std::vector<int> part = message(peer, 0, counts[peer] = uneven_count(peer, 0));
    std::ranges::copy(part, std::back_inserter(expected));
    if (peer == comm.rank()) std::ranges::copy(part, std::back_inserter(before));
  }
  before.resize(expected.size(), -1);
  const auto data = device.upload(before);
  check(weft_all_gather_v(comm.get(), data.get() + offsets[comm.rank()], data.get(), counts.data(),
                          offsets.data(), WEFT_INT32, device.stream()));
  EXPECT_TRUE(device.download(data.get(), expected.size()) == expected);
}

class Transfers : public OnEachDevice {};
WEFT_ON_EACH_DEVICE(Transfers);

TEST_P(Transfers, RingsAndUnevenCollectivesArriveWhole) {
  std::vector<JobShape> shapes{
      {.ranks = 1}, {.ranks = 3}, {.ranks = 3, .hosts = {0, 1, 0}, .environment = {"WEFT_NCCL=0"}}};
  if (GetParam() == WEFT_MEMORY_CUDA) shapes.push_back({.ranks = 3, .hosts = {0, 1, 0}});
  for (const JobShape& shape : shapes) {
    run_job(shape, [](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, GetParam());
      check_ring(device);
      check_all_to_all_v(device);
      check_all_gather_v(device);
      device.finish();
    });
  }
}

TEST_P(Transfers, MoreThanOneKernelTakes) {
  run_job({.ranks = 2}, [](Rank& rank) {
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    const int peer = 1 - rank.index();
    const auto out = device.upload(message(rank.index(), peer, 100));
    const auto in = device.upload(std::vector<int>(100));
    std::vector<weft_transfer> transfers(200);
    for (int index = 0; index < 100; ++index) {
      transfers[index] = recv_from(peer, std::span(in.get() + index, 1));
      transfers[100 + index] = send_to(peer, std::span(out.get() + index, 1));
    }
    comm.exchange(transfers, device.stream());
    EXPECT_EQ(device.download(in.get(), 100), message(peer, rank.index(), 100));
  });
}

TEST_P(Transfers, ACountThatDiffersIsNamed) {
  for (const std::vector<int>& hosts : {std::vector<int>{}, {0, 1}}) {
    run_job({.ranks = 2, .hosts = hosts, .environment = {"WEFT_NCCL=0"}}, [](Rank& rank) {
      Communicator comm = rank.connect();
      const Device device(comm, GetParam());
      const auto data = device.upload(std::vector<int>(9));
      const Error error = error_of([&] {
        rank.index() == 1 ? comm.send(std::span(data.get(), 9), 0, device.stream())
                          : comm.recv(std::span(data.get(), 8), 1, device.stream());
        device.finish();
        comm.barrier();
      });
      EXPECT_EQ(error.culprit(), -1) << "either may be the wrong one";
      EXPECT_THAT(error.what(), AllOf(HasSubstr("rank 0 "), HasSubstr("rank 1 "), HasSubstr("sent 9 int32"),
                                      HasSubstr("expects 8 int32")));
    });
  }
}

// What every rank hears when rank 1 alone has spoilt its counts. With agents, it is the coordinator's
// verdict.
void expect_culprit(int culprit, const std::function<void(Communicator&)>& call,
                    const ::testing::Matcher<std::string>& text) {
  for (const JobShape& shape :
       {JobShape{.ranks = 4},
        {.ranks = 4, .hosts = {0, 0, 1, 1}},
        {.ranks = 4, .hosts = {0, 1, 0, 1}, .environment = {std::string("WEFT_AGENT=") + kWeft}}}) {
    run_job(shape, [&](Rank& rank) {
      Communicator comm = rank.connect();
      rank.meet("connected");
      const Error error = error_of([&] {
        call(comm);
        comm.barrier();
      });
      EXPECT_EQ(error.status(), WEFT_ERROR_MISMATCH) << error.what();
      EXPECT_EQ(error.culprit(), culprit) << error.what();
      EXPECT_THAT(error.what(), AllOf(HasSubstr("rank 1 "), text));
    });
  }
}

using FourCounts = std::array<size_t, 4>;
constexpr FourCounts kEven{4, 4, 4, 4};

auto all_to_all_v(FourCounts odd_in, FourCounts odd_out, weft_dtype odd_type = WEFT_INT32) {
  return [=](Communicator& comm) {
    std::array<int, 32> in{};
    std::array<int, 32> out{};
    const bool is_odd = comm.rank() == 1;
    check(weft_all_to_all_v(comm.get(), in.data(), (is_odd ? odd_in : kEven).data(), nullptr, out.data(),
                            (is_odd ? odd_out : kEven).data(), nullptr, is_odd ? odd_type : WEFT_INT32,
                            WEFT_HOST));
  };
}

TEST(UnevenMismatch, AllGatherNamesTheRankWithOtherCounts) {
  for (const FourCounts& odd : {FourCounts{4, 4, 5, 3}, {4, 4, 5, 4}}) {
    expect_culprit(
        1,
        [&](Communicator& comm) {
          std::array<int, 4> in{};
          std::array<int, 32> out{};
          check(weft_all_gather_v(comm.get(), in.data(), out.data(), (comm.rank() == 1 ? odd : kEven).data(),
                                  nullptr, WEFT_INT32, WEFT_HOST));
        },
        HasSubstr("all_gather_v"));
  }
}

TEST(UnevenMismatch, AllToAllNamesTheRankThatDisagreesWithSeveral) {
  expect_culprit(1, all_to_all_v({4, 4, 5, 3}, kEven), HasSubstr("sent 5"));
  expect_culprit(1, all_to_all_v(kEven, {4, 4, 5, 3}), HasSubstr("expects 5"));
  expect_culprit(1, all_to_all_v(kEven, kEven, WEFT_FLOAT32), HasSubstr("float32"));
}

TEST(UnevenMismatch, AllToAllNamesBothOfASinglePair) {
  expect_culprit(-1, all_to_all_v(kEven, {4, 4, 5, 4}), HasSubstr("rank 2 "));
}

TEST_P(Transfers, AReceiveThatNobodyMatchesEndsAtTheDeadline) {
  run_job({.ranks = 2, .timeout_seconds = GetParam() == WEFT_MEMORY_HOST ? 1.0 : 5.0}, [](Rank& rank) {
    rank.meet("started");
    Communicator comm = rank.connect();
    const Device device(comm, GetParam());
    const auto data = device.upload(std::vector<int>(8));
    if (rank.index() == 0) {
      const Error error = error_of([&] {
        comm.recv(std::span(data.get(), 8), 1, device.stream());
        device.finish();
      });
      EXPECT_THAT(error.what(), AllOf(HasSubstr("rank 1 "), HasSubstr("has not entered its side"),
                                      HasSubstr("receive of 8 int32")));
    }
    rank.meet("failed");
  });
}

TEST(TransferArguments, AreCheckedAndHarmNothing) {
  run_job({.ranks = 1}, [](Rank& rank) {
    Communicator comm = rank.connect();
    std::array<int, 8> data{};
    const std::array<size_t, 1> four{4};
    const std::array<size_t, 1> three{3};
    const std::span all(data);
    const std::pair<std::function<void()>, const char*> cases[] = {
        {[&] { comm.send(data, 1); }, "the peer is 1"},
        {[&] { check(weft_recv(comm.get(), nullptr, 1, WEFT_INT32, 0, WEFT_HOST)); }, "is null"},
        {[&] { comm.exchange(std::array{send_to(0, all.first(5)), recv_from(0, all.last(5))}); }, "overlaps"},
        {[&] { comm.exchange(std::array{weft_transfer{weft_direction{3}}}); },
         "neither WEFT_SEND nor WEFT_RECV"},
        {[&] { comm.all_to_all_v(all.first(4), four, all.last(3), three); }, "expects 3 from itself"},
        {[&] { comm.all_to_all(all, all); }, "cannot run in place"},
        {[&] { comm.reduce(all, all, 1); }, "the root is 1"},
        {[&] { comm.barrier(weft_async(nullptr)); }, "the place for the request"},
        {[&] { comm.send(data, 0, nullptr); }, "weft_prepare"},
        {[&] { comm.split(-2); }, "WEFT_NO_COLOR"}};
    for (const auto& [call, words] : cases) {
      const Error error = error_of(call);
      EXPECT_EQ(error.status(), WEFT_ERROR_INVALID_ARGUMENT) << words;
      EXPECT_THAT(error.what(), HasSubstr(words));
    }
    comm.barrier();
  });
}

}  // namespace
}  // namespace weft::testing
