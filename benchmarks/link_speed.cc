// Ping-pong and stream over Weft's links, beside MPI's send and receive between the same processes.
//   mpirun -n RANKS link_speed shared|network
// Each rank of the first half pairs up with one of the second, and all pairs run at once.
#include <fmt/format.h>
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/random.h"
#include "transport/network/network_links.h"
#include "transport/shm/host_domain.h"
#include "transport/shm/shared_links.h"

namespace weft {
namespace {

constexpr size_t kLargest = 128 * kKiB;
constexpr int kRounds = 5;

std::vector<std::string> all_gather(const std::string& mine, int size) {
  const int length = static_cast<int>(mine.size());
  std::vector<std::string> all(size, mine);
  for (int rank = 0; rank < size; ++rank) {
    int theirs = length;
    MPI_Bcast(&theirs, 1, MPI_INT, rank, MPI_COMM_WORLD);
    all[rank].resize(theirs);
    MPI_Bcast(all[rank].data(), theirs, MPI_BYTE, rank, MPI_COMM_WORLD);
  }
  return all;
}

// Both copy each message from the sender's buffer into the receiver's.
struct ByMpi {
  int peer;

  void send(std::span<const std::byte> data) const {
    MPI_Send(data.data(), static_cast<int>(data.size()), MPI_BYTE, peer, 0, MPI_COMM_WORLD);
  }
  void receive(std::span<std::byte> data) const {
    MPI_Recv(data.data(), static_cast<int>(data.size()), MPI_BYTE, peer, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
  }
  void drain() const {}
};

struct ByLink {
  Link& link;
  NetworkLinks* network;
  bool yields;

  void pause() const {
    if (network != nullptr && network->progress()) return;
    if (yields) ::sched_yield();
  }
  void send(std::span<const std::byte> data) const {
    std::byte* room = nullptr;
    while ((room = link.reserve(data.size())) == nullptr) pause();
    std::memcpy(room, data.data(), data.size());
    link.send();
  }
  void receive(std::span<std::byte> data) const {
    while (link.peek().empty()) pause();
    std::memcpy(data.data(), link.peek().data(), data.size());
    link.release();
  }
  void drain() const {
    while (network != nullptr && !network->drained()) pause();
  }
};

struct Speed {
  double one_way_us;
  double gigabits;  // of all pairs together
};

template <class Way>
Speed measure(const Way& way, size_t bytes, bool leads, int pairs) {
  std::vector<std::byte> data(bytes);
  const auto median_seconds = [&](const auto& round) {
    std::array<double, kRounds> seconds{};
    for (double& slowest : seconds) {
      MPI_Barrier(MPI_COMM_WORLD);
      const double start = MPI_Wtime();
      round();
      way.drain();
      slowest = MPI_Wtime() - start;
      MPI_Allreduce(MPI_IN_PLACE, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    std::ranges::sort(seconds);
    return seconds[kRounds / 2];
  };
  const int count = static_cast<int>(std::min<size_t>(32 * kMiB / bytes, 4000));
  const int trips = count / 4;
  const double ping_pong = median_seconds([&] {
    for (int turn = 0; turn < 2 * trips; ++turn)
      (turn % 2 == 0) == leads ? way.send(data) : way.receive(data);
  });
  const double stream = median_seconds([&] {
    for (int message = 0; message < count; ++message) leads ? way.send(data) : way.receive(data);
  });
  return {ping_pong / trips / 2 * 1e6, 8e-9 * static_cast<double>(bytes) * count * pairs / stream};
}

void compare(Link& link, NetworkLinks* network, int rank, int size) {
  const int pairs = size / 2;
  const ByLink by_link{link, network, /*yields=*/size > 2};
  if (rank == 0)
    fmt::print("{:>8}  {:>10} {:>10}  {:>12} {:>12}\n", "message", "link us", "MPI us", "link Gbit/s",
               "MPI Gbit/s");
  for (const size_t bytes : {size_t{40}, kKiB, 8 * kKiB, 32 * kKiB, kLargest}) {
    const Speed ours = measure(by_link, bytes, rank < pairs, pairs);
    const Speed theirs = measure(ByMpi{(rank + pairs) % size}, bytes, rank < pairs, pairs);
    if (rank != 0) continue;
    fmt::print("{:>8}  {:10.2f} {:10.2f}  {:12.3f} {:12.3f}\n", format_bytes(bytes), ours.one_way_us,
               theirs.one_way_us, ours.gigabits, theirs.gigabits);
  }
}

void run_shared(int rank, int size) {
  const LocalListener listener;
  std::vector<RankIdentity> members;
  for (std::string& name : all_gather(listener.name(), size))
    members.push_back({.rank = static_cast<int>(members.size()), .socket = std::move(name)});
  const HostDomain group(std::move(members), rank, listener, Seconds(60));
  const SharedLinks links(group, 1, kLargest);
  compare(links.link((rank + size / 2) % size, 0), nullptr, rank, size);
}

void run_network(int rank, int size) {
  const int peer = (rank + size / 2) % size;
  const Deadline stopwatch(Seconds(0));
  const auto network = NetworkLinks::open({.rank = rank, .turn = rank % (size / 2), .sharers = size / 2});
  const Seconds opening = stopwatch.waited();
  network->set_peers(
      all_gather(random_text(2), size).front(),
      [addresses = all_gather(network->address(), size)](int other) { return addresses[other]; });

  const Seconds before_contact = stopwatch.waited();
  const ByLink first{network->link(peer, 0), network.get(), /*yields=*/true};
  std::array<std::byte, 1> word{};
  first.send(word);
  first.receive(word);
  first.drain();
  if (rank == 0) {
    fmt::print("{}; opened in {:.1f} ms, first exchange in {:.1f} ms\n", network->describe(peer),
               opening.count() * 1e3, (stopwatch.waited() - before_contact).count() * 1e3);
  }
  compare(first.link, network.get(), rank, size);
  if (rank == 0) fmt::print("buffers: {}\n", format_bytes(network->buffer_bytes()));
  network->close(Seconds(10));
}

}  // namespace
}  // namespace weft

int main(int count, char** words) {
  MPI_Init(&count, &words);
  try {
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const std::string_view kind = count == 2 ? words[1] : "";
    if (size % 2 != 0 || (kind != "shared" && kind != "network"))
      weft::fail(weft::ErrorCode::invalid_argument, "usage: mpirun -n EVEN_NUMBER link_speed shared|network");
    (kind == "shared" ? weft::run_shared : weft::run_network)(rank, size);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
