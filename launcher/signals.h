#pragma once

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <initializer_list>
#include <vector>

#include "support/file_descriptor.h"

namespace weft::launcher {

// Turns signals into something to poll. It must be made before any thread, so that all of them block these.
// SIGPIPE and SIGXFSZ are blocked too: an output that is closed or too long shows as a failed write.
class Signals {
 public:
  Signals(std::initializer_list<int> numbers) {
    sigset_t set;
    sigemptyset(&set);
    std::signal(SIGCHLD, SIG_DFL);  // if it was inherited as ignored, there would be no statuses to collect
    for (const int number : numbers) {
      struct sigaction inherited{};
      ::sigaction(number, nullptr, &inherited);
      if (inherited.sa_handler != SIG_IGN) sigaddset(&set, number);  // as under nohup
    }
    fd_ = {::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"};
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    ::sigprocmask(SIG_SETMASK, &set, nullptr);
  }

  int fd() const { return fd_.get(); }

  std::vector<int> take() const {
    std::vector<int> numbers;
    for (signalfd_siginfo info{}; ::read(fd(), &info, sizeof info) > 0;)
      numbers.push_back(static_cast<int>(info.ssi_signo));
    return numbers;
  }

 private:
  FileDescriptor fd_;
};

}  // namespace weft::launcher
