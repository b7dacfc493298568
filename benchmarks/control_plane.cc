// control_plane_benchmark [AGENTS [RANKS_EACH]]: what a call record costs, and how long a large job takes to
// join.
//
// The coordinator, the gRPC streams and rank 0's answers are real, on loopback. The agents are simulated, in
// a few other processes: each reports its ranks and hands in their entries for both exchanges of a weft_init
// across hosts. The directory's way from host to host does not pass the coordinator, and is left out.
#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <thread>

#include "launcher/coordinator/coordinator.h"
#include "runtime/comm/introductions.h"
#include "support/compression.h"
#include "support/random.h"
#include "support/socket/local_socket.h"
#include "support/socket/poller.h"
#include "support/socket/stream_socket.h"
#include "support/socket/tcp.h"
#include "support/text.h"
#include "transport/network/routes/net_address.h"

namespace weft::launcher {
namespace {

constexpr int kAgentsInAProcess = 1000;
constexpr Seconds kJoinLimit{600};

void time_records() {
  const control::MappedCallPage page = control::map_call_page(control::create_call_page());
  // The median of short batches, so that time in which another process had the core does not count.
  constexpr int kBatch = 10'000;
  std::vector<Seconds> times(1001);
  for (Seconds& time : times) {
    const Clock::time_point start = Clock::now();
    for (uint64_t call = 1; call <= kBatch; ++call)
      page->host.complete(page->host.enter(Side::host, call, {.count = call}));
    time = Clock::now() - start;
  }
  std::ranges::sort(times);
  fmt::print("recording a call: {:.1f} ns\n", times[times.size() / 2].count() * 1e9 / kBatch);
}

// Of a host with loopback, a management NIC and eight rails.
network::NetAddress address_of(int host, const std::string& name) {
  network::NetAddress address{.host = name, .network_stack = random_number()};
  for (uint8_t nic = 0; nic < 10; ++nic) {
    network::Interface& one = address.interfaces.emplace_back(network::Interface{fmt::format("eth{}", nic)});
    one.address.bytes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 10, nic, uint8_t(host >> 8), uint8_t(host)};
    one.mask.bytes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255};
    one.megabits = 400'000;
  }
  return address;
}

class SimulatedAgent {
 public:
  SimulatedAgent(int host, int ranks, int size, const Contact& contact)
      : host_(host), ranks_(ranks), size_(size), line_(Line::dial({[=] { return contact; }, kJoinLimit})) {
    line_->send(Hello{.host = name()});
    for (int rank = first(); rank < first() + ranks; ++rank) {
      line_->send(Report{.processes = {{.id = rank, .host = name()}}});
      RankInfo info{WEFT_VERSION, {rank, pid_ + rank, {name()}, {random_text(2)}}};
      for (int cpu = 0; cpu < 14; ++cpu) info.self.cpus.set(14 * (rank - first()) + cpu);
      info.spare_descriptors = INT32_MAX;
      info.process = rank;
      info.machine = host;
      hand_in(rank, encoded(info));
    }
  }

  int fd() const { return line_->fd(); }

  // True once, when all its ranks have had both answers.
  bool advance() {
    const int before = answers_;
    for (Line::Arrival& arrival : line_->take()) {
      if (const auto* hangup = std::get_if<Hangup>(&arrival)) fail(ErrorCode::system, "{}", hangup->reason);
      const auto* delivery = std::get_if<Delivery>(&std::get<Downward>(arrival));
      if (delivery == nullptr) continue;
      if (const auto* table = std::get_if<control::Table>(&delivery->news)) answer(*table);
      for (const int rank : delivery->processes) {
        if (answers_++ < ranks_) hand_in_address(rank);
      }
    }
    return answers_ == 2 * ranks_ && answers_ != before;
  }

 private:
  int first() const { return host_ * ranks_; }
  std::string name() const { return fmt::format("node{:05}", host_); }

  void hand_in(int rank, std::string entry) const {
    line_->send(Relayed{rank, control::Entry{control::kJobScope, rank, size_, std::move(entry)}});
  }

  void hand_in_address(int rank) {
    address_.port = static_cast<uint16_t>(32768 + random_number() % 28232);
    address_.nonce = static_cast<uint32_t>(random_number());
    hand_in(rank, encoded(NetworkEntry{first(),
                                       {name(), network::RankAddress{address_, 1}.encode(), pid_ + rank}}));
  }

  // As rank 0.
  void answer(const control::Table& table) {
    const auto entries = decoded<std::vector<std::string>>(expand(table.table));
    if (!std::exchange(has_welcomed_, true)) return line_->send(Relayed{0, welcome_ranks(entries)});
    Directory directory;
    line_->send(Relayed{0, find_relatives(entries, directory)});
    fmt::print("a rank keeps {} of addresses\n", format_bytes(encoded(directory).size()));
    std::fflush(stdout);
  }

  int host_;
  int ranks_;
  int size_;
  int pid_ = static_cast<int>(random_number() % 4'000'000);
  network::NetAddress address_ = address_of(host_, name());
  std::unique_ptr<Line> line_;
  int answers_ = 0;
  bool has_welcomed_ = false;
};

// It tells `parent` when its hosts have joined, and keeps them connected until that hangs up.
[[noreturn]] void simulate_agents(int first, int count, int ranks_each, int size,
                                  const StreamSocket& parent) try {
  const Contact contact{.addresses = parent.read_line(kJoinLimit), .token = parent.read_line(kJoinLimit)};
  // Real agents have processors of their own. These thousands of threads would starve the coordinator's one.
  ::setpriority(PRIO_PROCESS, 0, 19);
  const Poller poller;
  std::list<SimulatedAgent> agents;
  for (int host = first; host < first + count; ++host) {
    SimulatedAgent& agent = agents.emplace_back(host, ranks_each, size, contact);
    poller.add(agent.fd(), {EPOLLIN, {.ptr = &agent}});
  }
  for (std::array<epoll_event, 1> room{}; count > 0;) {
    for (const epoll_event& event : poller.wait(room, std::chrono::minutes(1)))
      count -= static_cast<SimulatedAgent*>(event.data.ptr)->advance();
  }
  parent.write("joined\n", kJoinLimit);
  parent.await(POLLIN, kJoinLimit);
  ::_exit(0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  ::_exit(1);
}

void time_join(int hosts, int ranks_each) {
  const int size = hosts * ranks_each;
  std::list<StreamSocket> children;
  for (int first = 0; first < hosts; first += kAgentsInAProcess) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) fail_errno("make a pair of sockets");
    const StreamSocket parent{FileDescriptor(ends[0]), "the coordinator"};
    children.emplace_back(FileDescriptor(ends[1]), "a process of agents");
    std::fflush(stdout);
    if (::fork() != 0) continue;
    children.clear();
    simulate_agents(first, std::min(kAgentsInAProcess, hosts - first), ranks_each, size, parent);
  }

  const std::string token = random_text(2);  // as a job draws it; a short one would be stretched
  const std::unique_ptr<Hub> hub = Hub::open({.listen = listen_address(0, true), .token = token});
  const Contact contact{.addresses = listen_address(hub->port(), true), .token = token};
  JobDirectory directory(new_job_id(), contact);
  Coordinator coordinator(*hub, directory, {.processes = size, .say = [](const std::string&) {}});
  const std::jthread serving([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      wait_readable(std::array{hub->fd()}, Coordinator::kTick);
      for (Hub::Arrival& arrival : hub->take()) coordinator.handle(std::move(arrival));
      coordinator.advance();
    }
  });

  const Clock::time_point start = Clock::now();
  for (const StreamSocket& child : children)
    child.write(fmt::format("{}\n{}\n", contact.addresses, token), kJoinLimit);
  for (const StreamSocket& child : children) child.read_line(kJoinLimit);
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print("{} ranks on {} agents joined in {:.1f} s; the coordinator took {} and {} s of processor time\n",
             size, hosts, Seconds(Clock::now() - start).count(), format_bytes(usage.ru_maxrss * kKiB),
             usage.ru_utime.tv_sec + usage.ru_stime.tv_sec);
  children.clear();
  while (::wait(nullptr) > 0) {
  }
}

}  // namespace
}  // namespace weft::launcher

int main(int argc, char** argv) try {
  const int hosts = argc > 1 ? weft::to_integer(argv[1]).value_or(0) : 1250;
  const int ranks_each = argc > 2 ? weft::to_integer(argv[2]).value_or(0) : 8;
  if (hosts < 1 || ranks_each < 1)
    weft::fail(weft::ErrorCode::invalid_argument, "usage: {} [AGENTS [RANKS_EACH]]", argv[0]);
  weft::raise_file_limit();
  weft::launcher::time_records();
  weft::launcher::time_join(hosts, ranks_each);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
