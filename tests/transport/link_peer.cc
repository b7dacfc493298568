// A rank in a process of its own, for tests that kill it, stop it or put it on another host.
//   link_peer ROLE KIND RANK SIZE FOLDER
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>

#include "support/socket/local_socket.h"
#include "support/text.h"
#include "tests/transport/rank.h"

namespace weft::testing {
namespace {

struct Job {
  std::string kind;
  int rank;
  int size;
  Board board;

  std::unique_ptr<Rank> join() const { return Rank::join(kind, rank, size, board); }

  // The variables are the test's way to set what a communicator would.
  NetworkOptions options() const {
    NetworkOptions options = options_for(kind, rank);
    if (const char* value = std::getenv("PEER_TURN")) options.turn = std::stoi(value);
    if (const char* value = std::getenv("PEER_SHARERS")) options.sharers = std::stoi(value);
    if (const char* value = std::getenv("PEER_PREFERS")) options.near_devices = {value};
    if (const char* value = std::getenv("PEER_SYSTEM_ROOT")) options.system_root = value;
    if (const char* value = std::getenv("PEER_HOST_TIMEOUT"))
      options.host_timeout = Seconds(std::stod(value));
    options.reports_silence = std::getenv("PEER_REPORTS_SILENCE") != nullptr;
    return options;
  }
};

void send_a_full_link(Rank& self) {
  for (int tag = 0; tag < Link::kDepth; ++tag) self.send(0, Rank::kMaxBytes, tag);
  self.drain();
}

void stay(Rank& self) {
  self.await([] { return false; });
}

void send_and_stay(const Job& job) {
  const auto self = job.join();
  send_a_full_link(*self);
  self->receive(0, 1, 0);
  self->send(0, 1, 0, /*channel=*/1);
  stay(*self);
}

void send_and_leave(const Job& job) {
  const auto self = job.join();
  send_a_full_link(*self);
  self->leave();
}

// One child exits the ordinary way, and another outlives its parent.
void fork_and_stay(const Job& job) {
  NetworkRank self(job.options(), job.board);
  self.receive(0, 1, 0);
  const pid_t brief = ::fork();
  if (brief == 0) {
    self.network.reset();
    std::exit(0);
  }
  int status = 0;
  if (::waitpid(brief, &status, 0) != brief || status != 0)
    fail(ErrorCode::internal, "the child ended badly");
  if (::fork() == 0) {
    job.board.post("child");
    while (exists(job.board.folder())) ::usleep(10'000);
    ::_exit(0);
  }
  self.send(0, Rank::kMaxBytes, 1);
  stay(self);
}

// Sends 4 MiB to the next rank twice, with new links the second time, and prints what carried it. The routes
// get a moment to be found first.
void ring(const Job& job) {
  for (const char* round : {"first", "second"}) {
    create_directory(job.board.folder() / round);
    const Board board(job.board.folder() / round);
    NetworkRank self(job.options(), board);
    self.link((job.rank + 1) % job.size);
    self.link((job.rank + job.size - 1) % job.size);
    const char* const pause = std::getenv("PEER_SETTLING");
    const Deadline settling(Seconds(pause != nullptr ? std::stod(pause) : 0.1));
    self.await([&] { return settling.expired(); });
    for (int tag = 0; tag < 32; ++tag) {
      self.send((job.rank + 1) % job.size, Rank::kMaxBytes, tag);
      self.receive((job.rank + job.size - 1) % job.size, Rank::kMaxBytes, tag);
    }
    self.leave();
    std::vector<std::string> carriers;
    for (const auto& [device, bytes] : self.network->counters().sent_by) {
      if (bytes > kMiB) carriers.push_back(device);
    }
    fmt::print("{}\n", join(carriers, ", "));
  }
}

void report_end(const Job& job) {
  NetworkRank self(job.options(), job.board);
  self.send(1 - job.rank, 1, 0);
  self.await([&] {
    if (!self.link(1 - job.rank).peek().empty()) job.board.post(fmt::format("connected{}", job.rank));
    const std::optional<NetworkEvent> event = self.network->next_event();
    if (event) fmt::print("{}\n", event->kind == NetworkEvent::Kind::silent ? "silent" : event->text);
    return event.has_value();
  });
}

// What UCX is known to change in a process that loads it.
std::map<std::string, std::string> process_state() {
  std::map<std::string, std::string> state;
  for (int signal = 1; signal < SIGRTMIN - 2; ++signal) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    state[fmt::format("SIG{}", ::sigabbrev_np(signal))] = encoded(action.sa_handler);
  }
  for (char** entry = environ; *entry != nullptr; ++entry) state["environment"] += *entry;
  stack_t stack{};
  ::sigaltstack(nullptr, &stack);
  state["signal stack"] = encoded(stack.ss_sp);
  for (const char* function : {"mmap", "munmap", "brk", "sbrk", "madvise", "malloc", "free"})
    state[function] = std::string(static_cast<const char*>(::dlsym(RTLD_NEXT, function)), 16);
  return state;
}

void print_changes(const Job& job) {
  for (const int signal : {SIGHUP, SIGSEGV}) std::signal(signal, [](int) { ::_exit(3); });
  const auto before = process_state();
  ring(job);
  for (const auto& [name, value] : process_state()) {
    if (value != before.at(name)) fmt::print("changed: {}\n", name);
  }
}

}  // namespace
}  // namespace weft::testing

int main(int count, char** words) {
  using namespace weft::testing;
  try {
    const std::map<std::string, void (*)(const Job&)> roles{
        {"send-and-stay", send_and_stay}, {"send-and-leave", send_and_leave},
        {"fork-and-stay", fork_and_stay}, {"ring", ring},
        {"report-end", report_end},       {"print-changes", print_changes}};
    if (count != 6)
      weft::fail(weft::ErrorCode::invalid_argument, "usage: link_peer ROLE KIND RANK SIZE FOLDER");
    roles.at(words[1])({words[2], std::stoi(words[3]), std::stoi(words[4]), Board(words[5])});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
