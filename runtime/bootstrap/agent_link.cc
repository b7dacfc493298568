#include "runtime/bootstrap/agent_link.h"

#include <pthread.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "support/codec.h"
#include "support/log.h"
#include "support/socket/large_message.h"

namespace weft {
namespace {

using Result = LocalSocket::Result;

// Another thread may take what this one waits for off the socket.
constexpr std::chrono::milliseconds kLook{5};
// An agent that reads nothing for this long has been stopped.
constexpr Seconds kSendLimit{10};

// Never destroyed: a program may exit with communicators open.
struct Links {
  std::mutex mutex;
  std::atomic<AgentLink*> link = nullptr;
  std::vector<AgentLink*> lost;  // communicators may still point at them
  Links* parent = nullptr;
};
Links* links = new Links;

}  // namespace

AgentLink* AgentLink::current() { return links->link; }

AgentLink& AgentLink::establish(const std::function<Connection()>& connect) {
  // A child that kept the socket open would hide its parent's death from the agent.
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] {
    if (AgentLink* const link = current()) link->connection_.socket = {};
    links = new Links{.parent = links};
  });
  const std::scoped_lock lock(links->mutex);
  AgentLink* const old = current();
  if (old != nullptr && !old->loss()) return *old;
  links->link = new AgentLink(connect());
  if (old != nullptr) links->lost.push_back(old);
  return *current();
}

std::optional<std::string> AgentLink::attach(const LocalSocket& socket, const control::Attach& attach,
                                             Seconds limit) {
  const Message wrapped = wrap_large(encoded(control::ToAgent(attach)));
  if (socket.send(wrapped.bytes, wrapped.file.get()) != Result::ok) return std::nullopt;
  Message message;
  Result result{};
  for (const Deadline deadline(limit); (result = socket.receive(message)) == Result::later;) {
    if (deadline.expired())
      fail(ErrorCode::timeout, "this host's agent has not answered in {:g} s", limit.count());
    wait_readable(std::array{socket.fd()}, 20 * kLook);
  }
  if (result == Result::closed) return std::nullopt;
  const auto answer = decoded<control::FromAgent>(unwrap_large(message));
  if (const auto* refusal = std::get_if<control::Detached>(&answer))
    fail(ErrorCode::system, "{}", refusal->reason);
  return std::get<control::Attached>(answer).job;
}

std::optional<std::string> AgentLink::loss() {
  const std::scoped_lock lock(mutex_);
  read();
  return loss_;
}

void AgentLink::request(control::Request request) { send(std::move(request)); }

// The socket keeps room for what must not wait behind these.
void AgentLink::offer(const control::ToAgent& message) {
  constexpr int kMostUnread = 32 << 10;
  const Message wrapped = wrap_large(encoded(message));
  const std::scoped_lock lock(mutex_);
  int unread = 0;
  if (!loss_ && ::ioctl(connection_.socket.fd(), TIOCOUTQ, &unread) == 0 && unread < kMostUnread)
    connection_.socket.send(wrapped.bytes, wrapped.file.get());
}

bool AgentLink::take_news_of_verdicts() {
  const std::scoped_lock lock(mutex_);
  read();
  return std::exchange(has_had_verdicts_, false);
}

std::optional<control::News> AgentLink::await(const std::function<bool(const control::News&)>& wanted,
                                              Seconds limit, const std::function<void()>& meanwhile) {
  std::optional<control::News> found;
  wait_until(
      [&] {
        const auto news = std::ranges::find_if(news_, wanted);
        if (news == news_.end()) return false;
        found = std::move(*news);
        news_.erase(news);
        return true;
      },
      limit, meanwhile);
  return found;
}

void AgentLink::open(const control::Open& open, const FileDescriptor& page) {
  {
    const std::scoped_lock lock(mutex_);
    open_.insert(open.communicator);
  }
  send(open, page.get());
}

void AgentLink::close(const control::Close& close) {
  send(close);
  forget(close.communicator);
}

void AgentLink::forget(uint64_t communicator) {
  const std::scoped_lock lock(mutex_);
  open_.extract(communicator);
  if (!open_.contains(communicator)) verdicts_.erase(communicator);
}

std::optional<control::Verdict> AgentLink::ask_for_verdict(const control::Trouble& trouble, Seconds limit) {
  {
    const std::scoped_lock lock(mutex_);
    open_.insert(trouble.seen.communicator);
  }
  request(trouble);
  std::optional<control::Verdict> found = verdict(trouble.seen.communicator, limit);
  forget(trouble.seen.communicator);
  return found;
}

std::optional<control::Verdict> AgentLink::verdict(uint64_t communicator, Seconds limit) {
  std::optional<control::Verdict> found;
  wait_until(
      [&] {
        if (const auto entry = verdicts_.find(communicator); entry != verdicts_.end()) found = entry->second;
        if (!found && loss_ && !std::exchange(loss_is_told_, true) && connection_.speaks_for_host) {
          warn("{}. {}", *loss_, kWithoutAgents);
        }
        return found.has_value();
      },
      limit);
  return found;
}

void AgentLink::send(const control::ToAgent& message, int file) {
  const Message wrapped = wrap_large(encoded(message));
  for (const Deadline deadline(kSendLimit);; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::scoped_lock lock(mutex_);
    if (loss_ || connection_.socket.send(wrapped.bytes, std::max(file, wrapped.file.get())) != Result::later)
      return;
    if (deadline.expired()) loss_ = "this host's agent does not answer";
  }
}

void AgentLink::wait_until(const std::function<bool()>& done, Seconds limit,
                           const std::function<void()>& meanwhile) {
  for (const Deadline deadline(limit);; wait_readable(std::array{connection_.socket.fd()}, kLook)) {
    if (meanwhile) meanwhile();
    const std::scoped_lock lock(mutex_);
    read();
    if (done() || loss_ || deadline.expired()) return;
  }
}

void AgentLink::read() {
  for (Message message; !loss_;) {
    const Result result = connection_.socket.receive(message);
    if (result == Result::later) return;
    auto content = result == Result::closed ? control::Detached{"this host's agent has ended"}
                                            : decoded<control::FromAgent>(unwrap_large(message));
    if (const auto* detached = std::get_if<control::Detached>(&content)) {
      loss_ = detached->reason;  // the socket stays open, or the agent would take this process for dead
      return;
    }
    auto& news = std::get<control::News>(content);
    if (auto* verdict = std::get_if<control::Verdict>(&news)) {
      has_had_verdicts_ = true;
      if (open_.contains(verdict->communicator)) verdicts_.try_emplace(verdict->communicator, *verdict);
    } else {
      news_.push_back(std::move(news));
    }
  }
}

}  // namespace weft
