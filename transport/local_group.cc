#include "transport/local_group.h"

#include <poll.h>

#include <algorithm>
#include <list>

namespace weft {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};

struct Hello {
  static constexpr uint64_t kMagic = 0x6f6c6c6574666577;
  uint64_t magic = kMagic;
  int64_t index = 0;
};

// Ends every message of an exchange: 0, or the ErrorCode of the text before it.
constexpr char kSucceeded = 0;

}  // namespace

std::string RankIdentity::describe() const { return fmt::format("rank {} (pid {} on {})", rank, pid, host); }

Failure located(const Failure& failure, const RankIdentity& where) {
  const bool is_lack = failure.code() == ErrorCode::system || failure.code() == ErrorCode::out_of_memory;
  if (!is_lack || failure.culprit() != kNoCulprit) return failure;
  return {failure.code(), fmt::format("{}: {}", where.describe(), failure.what()), where.rank};
}

LocalGroup::LocalGroup(std::vector<RankIdentity> members, int index, const LocalListener& listener,
                       Seconds timeout)
    : members_(std::move(members)), index_(index), timeout_(timeout), sockets_(members_.size()) {
  connect_to_earlier();
  accept_later(listener);
}

void LocalGroup::connect_to_earlier() {
  for (int peer = 0; peer < index_; ++peer) {
    sockets_[peer] = LocalSocket::connect(members_[peer].socket);
    if (!sockets_[peer] || sockets_[peer].send(to_bytes(Hello{.index = index_})) != LocalSocket::Result::ok) {
      fail_lost(peer);
    }
  }
}

void LocalGroup::accept_later(const LocalListener& listener) {
  const Deadline deadline(timeout_);
  std::list<LocalSocket> strangers;  // connected, but silent so far
  int unreachable = -1;
  for (;;) {
    while (LocalSocket socket = listener.accept()) strangers.push_back(std::move(socket));
    strangers.remove_if([&](LocalSocket& socket) {
      Message message;
      const LocalSocket::Result result = socket.receive(message);
      if (result == LocalSocket::Result::ok && message.bytes.size() == sizeof(Hello)) {
        const auto [magic, peer] = from_bytes<Hello>(message.bytes);
        if (magic == Hello::kMagic && peer > index_ && peer < size() && !sockets_[peer]) {
          sockets_[peer] = std::move(socket);
        }
      }
      return result != LocalSocket::Result::later;
    });

    int missing = index_ + 1;
    while (missing < size() && sockets_[missing]) ++missing;
    if (missing == size()) return;
    // A member closes its listener only after it has greeted us, and we have looked again since.
    if (missing == unreachable) fail_lost(missing);
    if (deadline.expired()) fail_late(missing);
    if (deadline.waited() > 5 * kPollInterval && !LocalSocket::connect(members_[missing].socket))
      unreachable = missing;

    std::vector<int> fds{listener.fd()};
    for (const LocalSocket& socket : strangers) fds.push_back(socket.fd());
    wait_readable(fds, kPollInterval);
  }
}

std::vector<Message> LocalGroup::exchange(const std::function<Message()>& make) const {
  Message mine;
  try {
    mine = make();
    mine.bytes += kSucceeded;
  } catch (...) {
    const Failure failure = current_failure();
    mine = {std::string(failure.what()) + static_cast<char>(failure.code())};
  }
  std::vector<Message> all = transfer(std::move(mine));
  for (int peer = 0; peer < size(); ++peer) {
    const char outcome = all[peer].bytes.back();
    all[peer].bytes.pop_back();
    if (outcome == kSucceeded) continue;
    throw AgreedFailure(static_cast<ErrorCode>(outcome),
                        fmt::format("{}: {}", member(peer).describe(), all[peer].bytes), member(peer).rank);
  }
  return all;
}

void LocalGroup::agree(const std::function<void()>& step) const {
  exchange([&] {
    step();
    return Message{};
  });
}

std::vector<Message> LocalGroup::transfer(Message mine) const {
  const Deadline deadline(timeout_);
  std::vector<Message> all(size());
  std::vector<int> unsent;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != index_) unsent.push_back(peer);
  }
  std::vector<int> unheard = unsent;
  for (;;) {
    // A closed socket shows on the receiving side, after whatever its peer still said.
    std::erase_if(unsent, [&](int peer) {
      return sockets_[peer].send(mine.bytes, mine.file.get()) != LocalSocket::Result::later;
    });
    std::erase_if(unheard, [&](int peer) {
      const LocalSocket::Result result = sockets_[peer].receive(all[peer]);
      if (result == LocalSocket::Result::closed) fail_lost(peer);
      return result == LocalSocket::Result::ok;
    });
    if (unsent.empty() && unheard.empty()) break;

    if (wait_hook_) wait_hook_();
    if (deadline.expired()) fail_late(unheard.empty() ? unsent.front() : unheard.front());
    std::vector<int> fds;
    fds.reserve(unheard.size());
    for (const int peer : unheard) fds.push_back(sockets_[peer].fd());
    wait_readable(fds, kPollInterval);
  }
  all[index_] = std::move(mine);
  return all;
}

std::vector<int> LocalGroup::hung_up() const {
  std::vector<pollfd> watched;
  watched.reserve(sockets_.size());
  for (const LocalSocket& socket : sockets_) watched.push_back({.fd = socket.fd(), .events = POLLRDHUP});
  std::vector<int> closed;
  if (::poll(watched.data(), watched.size(), 0) <= 0) return closed;
  for (int peer = 0; peer < size(); ++peer) {
    if (watched[peer].revents != 0) closed.push_back(peer);
  }
  return closed;
}

void LocalGroup::fail_lost(int index) const {
  throw Failure(ErrorCode::peer_lost,
                member(index).describe() + " left during set-up; look at its own output for the cause",
                member(index).rank);
}

void LocalGroup::fail_late(int index) const {
  throw Failure(ErrorCode::timeout,
                fmt::format("{} has not answered during set-up for {:g} s (WEFT_TIMEOUT)",
                            member(index).describe(), timeout_.count()),
                member(index).rank);
}

}  // namespace weft
