#include "transport/network/tcp/sockets.h"

#include <cerrno>

#include "transport/network/tcp/listener.h"

namespace weft::network {
namespace {

// Strangers who connect and say nothing can hold no more descriptors than this, and for no longer.
constexpr size_t kMostCallers = 128;
constexpr Seconds kCallerLimit{20};
constexpr Seconds kCallerLimitInACrowd{1};

constexpr int kMostEvents = 64;

}  // namespace

Sockets::Sockets(const NetworkOptions& options, NetAddress& address, MessagePool& pool)
    : options_(options),
      address_(address),
      pool_(pool),
      listener_(listen_on(address.interfaces)),
      threads_(options.threads) {
  poller_.add(listener_.get(), {.events = EPOLLIN});
  address.port = port_of(listener_.get());
}

Sockets::~Sockets() = default;

const LinkKey& Sockets::add_key(std::string_view secret) {
  const LinkKey key(secret);
  const LinkKey& kept = keys_.try_emplace(key.id(), key).first->second;
  for (const auto& caller : callers_) {
    if (!caller->is_broken()) caller->shake_hands();
  }
  return kept;
}

const LinkKey* Sockets::key(uint64_t id) const {
  const auto found = keys_.find(id);
  return found == keys_.end() ? nullptr : &found->second;
}

void Sockets::watch(TcpPath& path, int socket, uint32_t events, bool is_new) {
  const epoll_event event{.events = events, .data = {.ptr = &path}};
  is_new ? poller_.add(socket, event) : poller_.change(socket, event);
}

void Sockets::forget(TcpPath& path, int socket) {
  if (socket >= 0) poller_.remove(socket);
  std::erase(to_read_, &path);
  std::erase(to_write_, &path);
  std::erase(to_conclude_, &path);
}

bool Sockets::progress() {
  std::array<epoll_event, kMostEvents> room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const std::span<epoll_event> events = poller_.wait(room, {});
  if (events.empty() && to_write_.empty() && to_conclude_.empty()) return false;
  bool has_callers = false;
  for (const epoll_event& event : events) {
    auto* const path = static_cast<TcpPath*>(event.data.ptr);
    if (path == nullptr) {
      has_callers = true;
    } else if (!path->is_proved()) {
      path->shake_hands();
    } else {
      if ((event.events & ~EPOLLOUT) != 0) to_read_.push_back(path);
      if ((event.events & EPOLLOUT) != 0 && std::ranges::count(to_write_, path) == 0)
        to_write_.push_back(path);
    }
  }
  transfer();
  if (has_callers) accept_callers();
  return true;
}

void Sockets::transfer() {
  const auto reads = static_cast<int>(to_read_.size());
  const int tasks = reads + static_cast<int>(to_write_.size());
  const auto run = [this, reads](int task) {
    task < reads ? to_read_[task]->read() : to_write_[task - reads]->write();
  };
  if (options_.threads > 1 &&
      tasks - reads + std::ranges::count_if(to_read_, &TcpPath::has_large_input) > 1) {
    threads_.run(tasks, run);
  } else {
    for (int task = tasks; task-- > 0;) run(task);
  }
  for (std::vector<TcpPath*>* const done : {&to_read_, &to_write_}) {
    to_conclude_.insert(to_conclude_.end(), done->begin(), done->end());
    done->clear();
  }
  while (!to_conclude_.empty()) {
    TcpPath* const path = to_conclude_.back();
    to_conclude_.pop_back();
    path->conclude();
  }
}

void Sockets::accept_callers() {
  while (callers_.size() < kMostCallers) {
    FileDescriptor socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && errno != EMFILE && errno != ENFILE) return;
    if (!socket && callers_.empty()) fail_errno("accept a connection from another host");
    if (!socket) break;
    if (came_through(socket.get(), address_.interfaces))
      callers_.push_back(std::make_unique<TcpPath>(*this, static_cast<PathOwner&>(*this), std::move(socket)));
  }
  listen_for_callers(false);
}

// The others wait in the kernel's queue meanwhile.
void Sockets::listen_for_callers(bool is_on) {
  if (std::exchange(is_listening_, is_on) != is_on)
    poller_.change(listener_.get(), {.events = is_on ? EPOLLIN : 0U});
}

void Sockets::tick() {
  const Seconds limit = is_listening_ ? kCallerLimit : kCallerLimitInACrowd;
  for (const auto& caller : callers_) {
    if (caller->age.waited() > limit) caller->close({});
  }
}

std::unique_ptr<TcpPath> Sockets::take_caller() {
  if (callers_.empty()) return nullptr;
  std::unique_ptr<TcpPath> taken;
  const auto ready = std::ranges::find_if(callers_, [](const auto& one) { return !one->arrived.empty(); });
  if (ready != callers_.end()) taken = std::move(*ready);
  if (std::erase_if(callers_, [](const auto& caller) { return !caller || caller->is_broken(); }) > 0)
    listen_for_callers(true);
  return taken;
}

}  // namespace weft::network
