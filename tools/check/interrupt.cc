#include "tools/check/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "support/running_time.h"

namespace weft::checking {
namespace {

constexpr unsigned kLingerSeconds = 3;
// Launchers and `timeout` may pass one signal on twice.
constexpr Seconds kEcho{1};

std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time = Clock::time_point::max();
std::atomic<bool> is_leader = false;

void note_signal(int number) {
  const Clock::time_point now = Clock::now();
  if (int none = 0; first_signal.compare_exchange_strong(none, number)) {
    first_time = now;
    if (!is_leader) ::alarm(kLingerSeconds);
  } else if (now - kEcho > first_time.load()) {
    ::_exit(128 + first_signal);
  }
}

}  // namespace

void catch_interrupts(bool leads) {
  is_leader = leads;
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGALRM}) {
    struct sigaction inherited{};
    ::sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) ::sigaction(number, &action, nullptr);  // as under nohup
  }
}

int interrupt_signal() { return first_signal; }

}  // namespace weft::checking
