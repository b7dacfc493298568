#include "transport/network/tcp/tcp_path.h"

#include <linux/tcp.h>  // the C library's tcp_info is too old
#include <netinet/in.h>
#include <sys/epoll.h>

#include <cerrno>
#include <cmath>
#include <cstring>

#include "support/random.h"
#include "transport/network/tcp/sockets.h"

namespace weft::network {
namespace {

// After TCP's first retransmission, so that another has gone unanswered too.
constexpr Seconds kRetransmissionLimit{0.5};
// After the second probe in a row. Those are what TCP counts when it has no route to send by.
constexpr Seconds kProbeLimit{0.2};

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

}  // namespace

TcpPath::TcpPath(Sockets& sockets, PathOwner& path_owner, const Target& target)
    : sockets_(sockets), step_(Step::connect), target_(target) {
  owner = &path_owner;
  SocketAddress remote = target.address.with_port(target.port);
  socket_ = PrivateSocket({::socket(remote.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                           "open a socket to another host"});
  start(EPOLLOUT);
  if (target.source) {
    SocketAddress local = target.source->with_port(0);
    set_option(socket_.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (::bind(socket_.get(), local.get(), local.length) != 0) close_for(errno);
  }
  if (!is_broken() && ::connect(socket_.get(), remote.get(), remote.length) != 0 && errno != EINPROGRESS)
    close_for(errno);
}

TcpPath::TcpPath(Sockets& sockets, PathOwner& path_owner, FileDescriptor accepted)
    : sockets_(sockets),
      socket_(std::move(accepted)),
      step_(Step::response),
      challenge_{sockets.endpoint(), {random_number(), random_number()}} {
  owner = &path_owner;
  state = State::greeting;
  start(EPOLLIN);
  transmit(challenge_);
}

TcpPath::~TcpPath() { sockets_.forget(*this, socket_.get()); }

// The kernel answers for a process that is only slow or stopped, so these notice a host that has vanished.
void TcpPath::start(uint32_t events) {
  constexpr int kProbes = 3;
  const int idle = static_cast<int>(std::clamp(std::ceil(sockets_.host_timeout().count() / 8), 1.0, 3600.0));
  set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPIDLE, idle);
  set_option(socket_.get(), IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket_.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * (idle + kProbes));
  watch(events);
}

void TcpPath::watch(uint32_t events) {
  if (events == watched_) return;
  sockets_.watch(*this, socket_.get(), events, watched_ == 0);
  watched_ = events;
}

void TcpPath::close(Fault why) {
  if (is_broken()) return;
  state = State::broken;
  fault = std::move(why);
  sockets_.forget(*this, socket_.get());
  socket_ = {};
  writer_ = {};
  reader_ = {};
  owner->unsettle();
}

void TcpPath::close_for(int error) {
  close({error == 0 ? "the other end closed the connection" : std::strerror(error),
         error == ECONNREFUSED ? Fault::Kind::refused : Fault::Kind::other});
}

// A peer that reads nothing is no fault of the route: its kernel still answers the probes of the window,
// though it skips one that follows another within half a second.
void TcpPath::check() {
  if (is_broken()) return;
  if (step_ == Step::connect) {
    shake_hands();
    if (step_ == Step::connect && target_ && age.waited() > target_->connect_limit) close({"no answer"});
    return;
  }
  tcp_info info{};
  socklen_t length = sizeof info;
  ::getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &length);
  const Seconds quiet = std::chrono::milliseconds(info.tcpi_last_ack_recv);
  if ((info.tcpi_retransmits == 0 && info.tcpi_probes < 2) ||
      (unanswered_ && quiet < unanswered_->waited())) {
    unanswered_.reset();
  } else if (!unanswered_) {
    unanswered_.emplace(info.tcpi_retransmits > 0 ? kRetransmissionLimit : kProbeLimit);
  } else if (unanswered_->expired()) {
    close({"no answer"});
  }
}

Path::Gauge TcpPath::gauge() {
  // More than a delayed acknowledgement leaves open.
  constexpr uint32_t kLeastBacklog = 32 << 10;
  tcp_info info{};
  socklen_t length = sizeof info;
  if (::getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return {};
  const uint64_t busy_us = info.tcpi_busy_time - std::exchange(busy_us_, info.tcpi_busy_time);
  const uint64_t full_us = info.tcpi_rwnd_limited - std::exchange(peer_is_full_us_, info.tcpi_rwnd_limited);
  const uint32_t under_way = info.tcpi_unacked > 2 ? info.tcpi_unacked * info.tcpi_snd_mss : 0;
  return {info.tcpi_total_retrans - std::exchange(retransmissions_, info.tcpi_total_retrans),
          std::chrono::microseconds(busy_us - std::min(busy_us, full_us)),
          2 * full_us <= busy_us && info.tcpi_notsent_bytes + under_way >= kLeastBacklog};
}

template <class T>
bool TcpPath::receive(T& part) {
  const ssize_t bytes = ::recv(socket_.get(), reinterpret_cast<char*>(&part) + received_,
                               sizeof part - received_, MSG_DONTWAIT);
  if (bytes == 0 && step_ == Step::proof) {
    close({"it did not accept this job's key; WEFT_TOKEN may differ"});
  } else if (bytes == 0 || (bytes < 0 && errno != EAGAIN && errno != EINTR)) {
    close_for(bytes == 0 ? 0 : errno);
  }
  received_ += std::max<ssize_t>(bytes, 0);
  if (received_ < sizeof part) return false;
  received_ = 0;
  return true;
}

// A new socket has room for these few bytes.
template <class T>
void TcpPath::transmit(const T& part) {
  if (::send(socket_.get(), &part, sizeof part, MSG_NOSIGNAL | MSG_DONTWAIT) != sizeof part) close_for(errno);
}

void TcpPath::shake_hands() {
  switch (step_) {
    case Step::connect: {
      int error = 0;
      socklen_t length = sizeof error;
      ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &length);
      if (error != 0) return close_for(error);
      SocketAddress remote;
      if (::getpeername(socket_.get(), remote.get(), &remote.length) != 0) return;
      step_ = Step::challenge;
      state = State::greeting;
      return watch(EPOLLIN);
    }
    case Step::challenge:
      if (receive(challenge_)) answer_challenge();
      return;
    case Step::proof:
      if (!receive(proof_)) return;
      if (target_ && target_->key.is_proof(proof_, LinkKey::Role::listener, challenge_, response_))
        return finish_handshake();
      return close({"what answers there does not hold this job's key"});
    case Step::response:
      if (receive(response_)) check_response();
      return;
    case Step::key: return check_response();
    case Step::messages: return;
  }
}

void TcpPath::answer_challenge() {
  if (!target_ || challenge_.listener != target_->endpoint)
    return close({"another program answers there", Fault::Kind::refused});
  response_ = target_->key.respond_to(challenge_);
  step_ = Step::proof;
  transmit(response_);
}

void TcpPath::check_response() {
  const LinkKey* const key = sockets_.key(response_.key);
  if (key == nullptr) {
    // The dialler may have had the job's addresses and key a moment sooner. Only its leaving matters now.
    if (std::exchange(step_, Step::key) != Step::key) watch(EPOLLRDHUP | EPOLLONESHOT);
    return;
  }
  if (!key->is_proof(response_.proof, LinkKey::Role::dialler, challenge_, response_)) return close({});
  transmit(key->proof(LinkKey::Role::listener, challenge_, response_));
  if (!is_broken()) finish_handshake();
}

const LinkKey& TcpPath::key() const { return *sockets_.key(response_.key); }

void TcpPath::finish_handshake() {
  step_ = Step::messages;
  write();
  conclude();
}

void TcpPath::send(MessageRef message, uint32_t confirmed) {
  if (is_broken()) return;
  const bool is_next = writer_.is_empty();
  const bool is_large = message->header.is_large();
  writer_.push(std::move(message), confirmed);
  if (!is_next || !is_proved()) return;
  // So that several leave in one system call, and other sockets' at the same time.
  if (is_large) return sockets_.write_later(*this);
  write();
  conclude();
}

void TcpPath::read() noexcept {
  try {
    read_result_ = reader_.read(socket_.get(), *this, sockets_.pool_mutex());
  } catch (...) {
    read_failure_ = std::current_exception();
  }
}

void TcpPath::write() noexcept {
  if (write_error_ == 0) write_error_ = writer_.write(socket_.get(), sockets_.has_checksums());
}

// After a failed write it goes on reading, for the last words of a peer that has ended.
void TcpPath::conclude() {
  if (is_broken()) return;
  writer_.drop_written();
  if (!arrived.empty()) owner->unsettle();
  if (read_failure_) {
    close({});
    std::rethrow_exception(read_failure_);
  }
  switch (read_result_) {
    case StreamReader::Result::closed: return close_for(write_error_ != 0 ? write_error_ : reader_.error());
    case StreamReader::Result::damaged: return close(Fault::damaged());
    case StreamReader::Result::more_later:
      return watch(has_output() && write_error_ == 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }
}

}  // namespace weft::network
