#include "transport/shm/host_domain.h"

#include <fcntl.h>

#include <algorithm>
#include <list>

namespace weft {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};

struct Hello {
  static constexpr uint64_t kMagic = 0x6f6c6c6574666577;
  uint64_t magic = kMagic;
  int64_t local_rank = 0;
};

}  // namespace

HostDomain::HostDomain(std::vector<RankIdentity> ranks, int local_rank, const LocalListener& listener,
                       Seconds timeout, std::function<void()> wait_hook)
    : Domain(std::move(ranks), local_rank), timeout_(timeout), wait_hook_(std::move(wait_hook)) {
  if (size() == 1) return;
  listener_.emplace(FileDescriptor(::fcntl(listener.fd(), F_DUPFD_CLOEXEC, 0), "keep a local socket"));
  for (Message& offer : exchange([] { return Message{.file = Lifeline::offer()}; }))
    lifelines_.push_back(Lifeline::accept(std::move(offer.file)));
}

void HostDomain::connect() const {
  sockets_.resize(size());
  connect_to_earlier();
  accept_later();
}

void HostDomain::connect_to_earlier() const {
  for (int peer = 0; peer < local_rank(); ++peer) {
    sockets_[peer] = LocalSocket::connect((*this)[peer].socket);
    if (!sockets_[peer] ||
        sockets_[peer].send(encoded(Hello{.local_rank = local_rank()})) != LocalSocket::Result::ok) {
      fail_lost(peer);
    }
  }
}

// Keeps the socket if it is a rank's. False while it has said nothing.
bool HostDomain::greet(LocalSocket& socket) const {
  Message message;
  const LocalSocket::Result result = socket.receive(message);
  if (result == LocalSocket::Result::ok && message.bytes.size() == sizeof(Hello)) {
    const auto [magic, peer] = decoded<Hello>(message.bytes);
    if (magic == Hello::kMagic && peer > local_rank() && peer < size() && !sockets_[peer])
      sockets_[peer] = std::move(socket);
  }
  return result != LocalSocket::Result::later;
}

void HostDomain::accept_later() const {
  const Deadline deadline(timeout_);
  std::list<LocalSocket> strangers;  // connected, but silent so far
  int unreachable = -1;
  for (Seconds next_probe = 5 * kPollInterval;;) {
    strangers.remove_if([&](LocalSocket& socket) { return greet(socket); });
    while (LocalSocket socket = listener_->accept()) {
      if (!greet(socket)) strangers.push_back(std::move(socket));
    }

    int missing = local_rank() + 1;
    while (missing < size() && sockets_[missing]) ++missing;
    if (missing == size()) return;
    if (wait_hook_) wait_hook_();
    // A rank closes its listener only after it has greeted us, and we have looked again since.
    if (missing == unreachable || std::ranges::binary_search(hung_up(), missing)) fail_lost(missing);
    if (deadline.expired()) fail_late(missing);
    if (deadline.waited() > next_probe) {
      next_probe = 1.05 * deadline.waited();  // probes stay in a stopped rank's backlog, and must not fill it
      if (!LocalSocket::connect((*this)[missing].socket)) unreachable = missing;
    }

    std::vector<int> fds{listener_->fd()};
    for (const LocalSocket& socket : strangers) fds.push_back(socket.fd());
    wait_readable(fds, kPollInterval);
  }
}

void HostDomain::give_up(const Failure& failure) const noexcept {
  try {
    const Message message = message_of(failure);
    for (const LocalSocket& socket : sockets_) {
      if (socket) socket.send(message.bytes);
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): the others then see only that this rank has left
  }
}

std::vector<Message> HostDomain::all_gather(Message mine) const {
  if (sockets_.empty() && size() > 1) connect();
  const Deadline deadline(timeout_);
  std::vector<Message> all(size());
  std::vector<int> unsent;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != local_rank()) unsent.push_back(peer);
  }
  std::vector<int> unheard = unsent;
  for (;;) {
    const std::vector<int> ended = hung_up();  // a child of theirs may keep their sockets open
    // A closed socket shows on the receiving side, after whatever its peer still said.
    std::erase_if(unsent, [&](int peer) {
      return sockets_[peer].send(mine.bytes, mine.file.get()) != LocalSocket::Result::later;
    });
    std::erase_if(unheard, [&](int peer) {
      const LocalSocket::Result result = sockets_[peer].receive(all[peer]);
      if (result == LocalSocket::Result::ok) return true;
      if (result == LocalSocket::Result::closed || std::ranges::binary_search(ended, peer)) fail_lost(peer);
      return false;
    });
    if (unsent.empty() && unheard.empty()) break;

    if (wait_hook_) wait_hook_();
    if (deadline.expired()) fail_late(unheard.empty() ? unsent.front() : unheard.front());
    std::vector<int> fds;
    fds.reserve(unheard.size());
    for (const int peer : unheard) fds.push_back(sockets_[peer].fd());
    wait_readable(fds, kPollInterval);
  }
  all[local_rank()] = std::move(mine);
  return all;
}

std::vector<int> HostDomain::hung_up() const {
  Lifeline::refresh_all();
  std::vector<int> ended;
  for (int peer = 0; peer < std::ssize(lifelines_); ++peer) {
    if (lifelines_[peer]->is_cut()) ended.push_back(peer);
  }
  return ended;
}

void HostDomain::fail_lost(int peer) const {
  throw Failure(ErrorCode::peer_lost,
                (*this)[peer].describe() + " left during set-up; look at its own output for the cause",
                (*this)[peer].rank);
}

void HostDomain::fail_late(int peer) const {
  throw Failure(ErrorCode::timeout,
                fmt::format("{} has not answered during set-up for {:g} s (WEFT_TIMEOUT)",
                            (*this)[peer].describe(), timeout_.count()),
                (*this)[peer].rank);
}

}  // namespace weft
