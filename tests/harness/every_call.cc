#include "tests/harness/every_call.h"

#include "tools/bench/measure.h"

namespace weft::testing {
namespace {

// It tells the sender, the receiver and the place.
void append_part(std::vector<uint32_t>& values, uint32_t from, uint32_t to, size_t count) {
  for (uint32_t index = 0; index < count; ++index) values.push_back((from * 1000 + to) * 7919 + index);
}

}  // namespace

void check_transfers(const Device& device, size_t longest) {
  Communicator& comm = device.comm();
  const int me = comm.rank();
  const std::array<size_t, 3> lengths{longest, 0, 3};
  std::vector<size_t> counts(comm.size());
  std::vector<uint32_t> sent;
  std::vector<uint32_t> expected;
  const auto expect_of = [&](const char* what, const std::function<weft_status(uint32_t*, uint32_t*)>& call) {
    const auto in = device.upload(std::exchange(sent, {}));
    const auto out = device.upload(std::vector<uint32_t>(expected.size()));
    check(call(in.get(), out.get()));
    EXPECT_TRUE(device.download(out.get(), expected.size()) == expected) << what;
    device.finish();
    expected.clear();
  };

  for (int peer = 0; peer < comm.size(); ++peer) {
    append_part(sent, me, peer, counts[peer] = lengths.at((me + peer) % 3));
    append_part(expected, peer, me, counts[peer]);
  }
  expect_of("all_to_all_v", [&](uint32_t* in, uint32_t* out) {
    return weft_all_to_all_v(comm.get(), in, counts.data(), nullptr, out, counts.data(), nullptr, WEFT_UINT32,
                             device.stream());
  });

  for (int peer = 0; peer < comm.size(); ++peer)
    append_part(expected, peer, 0, counts[peer] = lengths.at(peer % 3));
  append_part(sent, me, 0, counts[me]);
  expect_of("all_gather_v", [&](uint32_t* in, uint32_t* out) {
    return weft_all_gather_v(comm.get(), in, out, counts.data(), nullptr, WEFT_UINT32, device.stream());
  });

  const int next = (me + 1) % comm.size();
  const int before = (me + comm.size() - 1) % comm.size();
  append_part(sent, me, next, longest + 3);
  append_part(expected, before, me, longest + 3);
  expect_of("a ring", [&](uint32_t* in, uint32_t* out) {
    std::vector<weft_transfer> ring;
    for (size_t at = 0; const size_t count : lengths) {
      ring.push_back({WEFT_RECV, before, out + at, count, WEFT_UINT32});
      ring.push_back({WEFT_SEND, next, in + at, count, WEFT_UINT32});
      at += count;
    }
    return weft_exchange(comm.get(), ring.data(), ring.size(), device.stream());
  });
}

void check_every_call(const Device& device, size_t long_bytes, bench::Floats floats) {
  const int ranks = device.comm().size();
  const CallChecker checker(device, long_bytes, floats);
  for (const CollectiveKind kind : kEveryKind) {
    const DataType type = floats == bench::Floats::whole ? DataType::float32 : DataType::bfloat16;
    const Collective call{.root = has_root(kind) * (ranks - 1), .kind = kind, .type = type};
    checker.check(bench::sized(call, 3 * size_of(type) * ranks, ranks), {});
    const Collective longer = bench::sized(call, long_bytes, ranks);
    checker.check(longer, {.in_place = true});
    checker.check(longer, {.shared = true});
  }
  device.comm().barrier(device.stream());
  check_transfers(device, long_bytes / ranks);
}

}  // namespace weft::testing
