// control_plane_benchmark [AGENTS [RANKS_EACH]]: what a call record costs, and how long a large job takes to
// join.
//
// The coordinator and the gRPC streams are real, on loopback. The agents are simulated, all in this process:
// each reports its ranks and hands in their entries for the three exchanges of a weft_init across hosts.
#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "launcher/coordinator/coordinator.h"
#include "launcher/wire/table.h"
#include "support/codec.h"
#include "support/file_descriptor.h"
#include "support/random.h"
#include "support/socket/local_socket.h"
#include "support/socket/tcp.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

// Bytes in all, and how many of them are random.
struct EntryShape {
  size_t bytes;
  int random_words;
};
constexpr std::array<EntryShape, 3> kRounds{{{328, 2}, {8, 0}, {400, 4}}};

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

struct SimulatedAgent {
  void hand_in(int size) {
    for (int rank = first; rank < first + ranks; ++rank) {
      std::string entry = fmt::format("node{} ", first) + random_text(kRounds[round].random_words);
      entry.resize(kRounds[round].bytes);
      line->send(Relayed{rank, control::Entry{control::kJobScope, rank, size, entry}});
    }
  }

  // True once it has every table.
  bool advance(int size) {
    for (Line::Arrival& arrival : line->take()) {
      if (const auto* hangup = std::get_if<Hangup>(&arrival)) fail(ErrorCode::system, "{}", hangup->reason);
      const auto* delivery = std::get_if<Delivery>(&std::get<Downward>(arrival));
      if (delivery == nullptr) continue;
      const std::string& table = std::get<control::Table>(delivery->news).table;
      received += table.size();
      // Each host would expand its own.
      if (first == 0 && std::ssize(decoded<std::vector<std::string>>(expand_table(table))) != size) {
        fail(ErrorCode::internal, "a table lacks entries");
      }
      if (++round < kRounds.size()) hand_in(size);
    }
    return round == kRounds.size();
  }

  int first;
  int ranks;
  std::unique_ptr<Line> line;
  size_t round = 0;
  size_t received = 0;
};

void time_join(int hosts, int ranks_each) {
  const int size = hosts * ranks_each;
  const std::string token = random_text(2);  // as a job draws it; a short one would be stretched
  const std::unique_ptr<Hub> hub = Hub::open({.listen = listen_address(0, true), .token = token});
  Contact contact{.addresses = listen_address(hub->port(), true), .token = token};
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
  std::vector<SimulatedAgent> agents;
  for (int host = 0; host < hosts; ++host) {
    SimulatedAgent& agent = agents.emplace_back(
        SimulatedAgent{host * ranks_each, ranks_each, Line::dial({[&] { return contact; }, Seconds(60)})});
    const std::string name = fmt::format("node{}", host);
    agent.line->send(Hello{.host = name});
    for (int rank = agent.first; rank < agent.first + ranks_each; ++rank)
      agent.line->send(Report{.processes = {{.id = rank, .host = name}}});
    agent.hand_in(size);
  }
  for (int done = 0; done < hosts; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    done = 0;
    for (SimulatedAgent& agent : agents) done += agent.advance(size);
  }
  fmt::print("{} ranks on {} agents joined in {:.2f} s; each agent received {} bytes a rank\n", size, hosts,
             Seconds(Clock::now() - start).count(), agents.front().received / size);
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
