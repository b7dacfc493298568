#include "transport/network/peer.h"

#include <algorithm>

#include "support/random.h"
#include "transport/network/local_endpoint.h"
#include "transport/network/remote_rank.h"

namespace weft::network {
namespace {

// Longer than a living peer takes to confirm, with its watchdog's round and its delayed ack.
constexpr Seconds kStallPingPeriod{0.25};
// RDMA retries for many seconds. But a peer that keeps answering on a socket, and still lacks a message,
// shows sooner that the path is at fault.
constexpr Seconds kUcxStallLimit{0.7};
constexpr Seconds kWatchAfterTraffic{1.5};

Seconds ping_period(const LocalEndpoint& local) { return local.options.host_timeout / 32; }

uint32_t sequence_of(const MessageRef& message) { return message->header.sequence; }

}  // namespace

Peer::Peer(LocalEndpoint& local, const NetAddress& address, const LinkKey& key)
    : local_(local),
      their_id_(address.id()),
      session_(random_number() | 1),
      quiet_(ping_period(local)),
      routes_(local, address, key,
              {*this, [this](RouteEnds ends, bool is_first) { return hello(ends, is_first); },
               [this](const Path& broken) { take_back(broken); }}) {
  unsettle();
}

Peer::~Peer() {
  is_unsettled_ = has_ended_ = true;
  for (const auto& path : routes_.paths()) path->close({});
  std::erase(local_.unsettled, this);
}

uint32_t Peer::send(MessageRef message) {
  if (unconfirmed_.empty()) stall_.reset();
  message->peer = this;
  message->header.sequence = sent_ + 1;
  unconfirmed_.push_back(std::move(message));
  ++sent_;
  transmit(*unconfirmed_.back());
  return sent_;
}

void Peer::transmit(Message& message) {
  Path* const path = message.path = routes_.next_path(message.header.is_large());
  if (path == nullptr) {
    has_waiting_ = true;
    return;
  }
  if (message.header.kind == MessageKind::data) *path->sent_bytes += message.header.bytes;
  path->flow.sent_bytes += message.header.bytes;
  message.was_offered |= path->is_ucx && message.loan != nullptr;
  message.header.wants_ack |= uint8_t{message.was_offered};  // its caller waits for that
  path->send(MessageRef(message), told_arrived_ = arrived_);
}

void Peer::send_on(Path* path, MessageKind kind) {
  if (path != nullptr) path->send(local_.pool.take(kind), told_arrived_ = arrived_);
}

bool Peer::has_sent(uint32_t sequence) const {
  if (has_confirmed(sequence)) return true;
  return !has_waiting_ && std::ranges::none_of(routes_.paths(), [&](const auto& path) {
    return path->is_broken() ? path->was_up : path->is_sending(sequence);
  });
}

void Peer::take_back(const Path& broken) {
  for (const MessageRef& message : unconfirmed_) {
    if (message->path != &broken) continue;
    message->path = nullptr;
    has_waiting_ = true;
    ++local_.counters.resent;
  }
  owes_ack_now_ |= broken.was_up;  // the last may have been lost
}

MessageRef Peer::hello(RouteEnds ends, bool is_first) {
  const auto grievance = local_.grievances.find(their_id_);
  return local_.pool.take(
      MessageKind::hello,
      encoded(Hello{local_.address, local_.ports, session_, their_session_, ends.local, ends.remote, is_first,
                    grievance == local_.grievances.end() ? "" : grievance->second}));
}

bool Peer::hear_hello(const Hello& hello, Path& by) {
  if (their_session_ != 0 && hello.my_session != their_session_) {
    end(hello.grievance.empty() ? kGivenUp : hello.grievance);
    return false;
  }
  // It still takes us for a Peer that is no more, and finds out from our own hello.
  if (hello.your_session != 0 && hello.your_session != session_) {
    by.close({"it has yet to notice that it was given up"});
    return false;
  }
  their_session_ = hello.my_session;
  local_.grievances.erase(their_id_);
  routes_.hear_ports(hello.ports);
  if (!by.is_broken()) by.state = Path::State::up;
  return true;
}

void Peer::admit(std::unique_ptr<Path> path, const Hello& hello) {
  Path* const adopted = routes_.adopt(std::move(path), hello);
  if (adopted == nullptr) return;
  adopted->send(this->hello({false, hello.your_interface, hello.my_interface}, hello.is_first), 0);
  hear_hello(hello, *adopted);
  unsettle();
}

bool Peer::has_arrived(uint32_t sequence) const {
  return !is_after(sequence, arrived_) || std::ranges::count(early_, sequence, sequence_of) != 0;
}

MessageRef Peer::room_for(const Header& header) {
  if (header.is_numbered() && has_arrived(header.sequence)) {
    owes_ack_now_ = true;
    return {};
  }
  MessageRef message = local_.pool.take(header);
  if (header.kind == MessageKind::data && header.is_large()) {
    if (RemoteRank* const rank = local_.known_sender(header))
      rank->link(header.channel).place(*message, *this);
  }
  return message;
}

void Peer::unsettle() {
  if (!is_unsettled_) local_.unsettled.push_back(this);
  is_unsettled_ = true;
}

// An offer adds a path meanwhile, and closing a path of UCX's lets more arrive.
void Peer::take_arrivals(bool by_ucx) {
  for (size_t index = 0; index < routes_.paths().size(); ++index) {  // NOLINT(modernize-loop-convert)
    Path& path = *routes_.paths()[index];
    if (path.is_ucx != by_ucx || path.arrived.empty()) continue;
    batch_.clear();
    batch_.swap(path.arrived);
    for (MessageRef& message : batch_) {
      if (!has_ended_) accept(std::move(message), path);
    }
    batch_.clear();
  }
}

void Peer::attend() {
  is_unsettled_ = false;
  // The sockets come first, as they may withdraw what UCX has brought.
  take_arrivals(false);
  take_arrivals(true);
  const auto has_changed = [](const auto& path) {
    return path->is_broken() || path->is_up() != path->was_up;
  };
  if (routes_.paths().empty() || std::ranges::any_of(routes_.paths(), has_changed)) review();
  if (std::exchange(owes_ack_now_, false)) send_on(routes_.next_path(false), MessageKind::ack);
}

void Peer::accept(MessageRef message, Path& by) {
  const Header& header = message->header;
  was_heard_ = true;
  by.flow.received_bytes += header.bytes;
  // These come before a side's session is known, or from outside this class, and confirm nothing.
  switch (header.kind) {
    case MessageKind::hello: return void(hear_hello(decoded<Hello>(message->text()), by));
    case MessageKind::offer: return routes_.hear_offer(decoded<UcxOffer>(message->text()), by);
    case MessageKind::answer: return routes_.hear_answer(decoded<UcxOffer>(message->text()));
    case MessageKind::withdrawal: return routes_.hear_withdrawal(decoded<uint64_t>(message->text()));
    case MessageKind::probe: return send_on(&by, MessageKind::ack);
    default: break;
  }
  hear_confirmed(header.confirmed);
  if (header.kind == MessageKind::ping) send_on(&by, MessageKind::ack);
  if (header.is_numbered() && !has_arrived(header.sequence)) put_in_order(std::move(message));
}

void Peer::put_in_order(MessageRef message) {
  const auto later = std::ranges::find_if(
      early_, [&](const MessageRef& other) { return is_after(sequence_of(other), sequence_of(message)); });
  early_.insert(later, std::move(message));
  while (!early_.empty() && sequence_of(early_.front()) == arrived_ + 1) {
    MessageRef next = std::move(early_.front());
    early_.erase(early_.begin());
    ++arrived_;
    routes_.note_progress();
    owes_ack_now_ |= next->header.wants_ack != 0;
    local_.deliver(*this, std::move(next));
  }
}

void Peer::hear_confirmed(uint32_t sequence) {
  if (!is_after(sequence, confirmed_) || is_after(sequence, sent_)) return;
  const auto end = unconfirmed_.begin() + (sequence - confirmed_);
  confirmed_ = sequence;
  routes_.note_progress();
  for (const MessageRef& message : std::ranges::subrange(unconfirmed_.begin(), end)) {
    const Header& header = message->header;
    if (header.is_large())
      (message->loan ? local_.counters.sent_in_place : local_.counters.sent_buffered) += header.body_bytes();
    message->path = nullptr;
    message->is_confirmed = true;
    // UCX may never hear that the peer has fetched it, if that rail has died since.
    if (message->pinned_by != nullptr) message->forget_loan();
  }
  unconfirmed_.erase(unconfirmed_.begin(), end);
}

void Peer::review() {
  if (has_ended_) return;
  routes_.review();
  if (const std::string failure = routes_.failure(); !failure.empty()) return end(failure);
  if (routes_.damage_lasts()) {
    return end(local_.grievances[their_id_] =
                   "messages arrive damaged, however often they are sent, on " + routes_.damaged_link());
  }
  if (!has_waiting_ || routes_.next_path(false) == nullptr) return;
  has_waiting_ = false;
  stall_.reset();
  for (const MessageRef& message : unconfirmed_) {
    if (message->path == nullptr) transmit(*message);
  }
}

void Peer::tick(Seconds since_last) {
  routes_.gauge(since_last);
  watch_unconfirmed();
  watch_ucx();
  watch_silence();
  if (!routes_.is_settled()) review();
  if (has_ended_) return;
  if (told_arrived_ != arrived_ || std::exchange(owes_ack_now_, false))
    send_on(routes_.next_path(false), MessageKind::ack);
  for (size_t index = ranks.size(); index-- > 0;) ranks[index]->tick();
  if (ranks.empty() && routes_.outage() > local_.options.host_timeout) end({});
}

// TCP notices a dead route only with bytes in flight, so the paths are pinged. That goes for a peer whose
// traffic has just stopped too: it may have been held up by a rail that this side would find dead only later.
void Peer::watch_unconfirmed() {
  if (std::exchange(activity_, sent_ + arrived_) != sent_ + arrived_)
    recently_active_ = Deadline(kWatchAfterTraffic);
  const bool is_in_doubt = !unconfirmed_.empty() || routes_.is_refused() || routes_.is_connecting_ucx() ||
                           (routes_.has_alternatives() && !recently_active_.expired());
  if (!is_in_doubt || !stall_ || stall_->confirmed != confirmed_) {
    stall_.reset();
    if (is_in_doubt) stall_ = {confirmed_, Deadline(kStallPingPeriod)};
    return;
  }
  const bool pings = stall_->next_ping.expired();
  if (pings) stall_->next_ping = Deadline(kStallPingPeriod);
  for (const auto& path : routes_.paths()) {
    if (path->is_ucx || !path->is_up()) continue;
    if (!unconfirmed_.empty() || stall_->age.waited() > kStallPingPeriod) path->check();
    if (pings && !path->is_sending(sent_)) send_on(path.get(), MessageKind::ping);
  }
}

// Only a peer that keeps answering shows that a path is at fault, and not the peer itself.
void Peer::watch_ucx() {
  if (!was_heard_) return;
  if (std::exchange(last_heard_, Deadline(kLongestTimeout)).waited() > 2 * kStallPingPeriod)
    responsive_ = Deadline(kLongestTimeout);
  if (responsive_.waited() < kUcxStallLimit) return;
  for (const auto& path : routes_.paths()) {
    if (path->is_ucx) path->check();
  }
  Path* const suspect = unconfirmed_.empty() ? nullptr : unconfirmed_.front()->path;
  if (suspect == nullptr || !suspect->is_ucx || !stall_ ||
      stall_->age.waited() < kStallPingPeriod + kUcxStallLimit)
    return;
  stall_.reset();
  suspect->close({"no answer"});
}

void Peer::watch_silence() {
  if (std::exchange(was_heard_, false) || ranks.empty()) {
    quiet_ = Deadline(ping_period(local_));
    return unanswered_.reset();
  }
  if (!quiet_.expired()) return;
  quiet_ = Deadline(ping_period(local_));
  if (!unanswered_) unanswered_.emplace(kLongestTimeout);
  send_on(routes_.next_path(false), MessageKind::ping);
  if (unanswered_->waited() > quiet_.limit() / 2) send_on(routes_.lifeline(), MessageKind::ping);
}

void Peer::end(const std::string& reason) {
  has_ended_ = true;
  for (const auto& path : routes_.paths()) path->close({});
  while (!ranks.empty()) ranks.back()->end(NetworkEvent::Kind::lost, reason);
  for (const MessageRef& message : unconfirmed_) message->path = nullptr;
  unconfirmed_.clear();
  local_.has_ended_peers = true;
}

}  // namespace weft::network
