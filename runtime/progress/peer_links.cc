#include "runtime/progress/peer_links.h"

#include "collectives/planner_options.h"
#include "runtime/call/call_id.h"

namespace weft {
namespace {

constexpr int kControlChannel = kChannelCount;

static_assert(ControlChannel::kMostCallsInAMessage * sizeof(Collective) + 64 <=
              NetworkLinks::kMaxControlBytes);
static_assert(sizeof(CallId) == NetworkLink::kLabelBytes);
static_assert(NetworkLinks::kChannels >= kChannelCount);
static_assert(kLongestRemoteMessage + sizeof(CallId) <= NetworkLinks::kMaxMessageBytes);
static_assert(ScheduleLimits{}.depth <= Link::kDepth);

}  // namespace

PeerLinks::PeerLinks(const Health& health, std::unique_ptr<NetworkLinks>&& network)
    : health_(health),
      roster_(health.roster()),
      local_payload_bytes_(standard_limits(roster_.hosts.sizes().max).local_message_bytes),
      local_(health.host(), kChannelCount + 1,
             std::max(local_payload_bytes_ + sizeof(CallId), NetworkLinks::kMaxControlBytes)),
      network_(std::move(network)) {}

Link& PeerLinks::link(int peer, Channel channel) {
  return roster_.is_local(peer) ? local_link(peer, static_cast<int>(channel)) : network_link(peer, channel);
}

NetworkLink& PeerLinks::network_link(int peer, Channel channel) {
  contacts_.insert(peer);
  return network_->link(peer, static_cast<int>(channel));
}

size_t PeerLinks::payload_bytes(int peer) const {
  return roster_.is_local(peer) ? local_payload_bytes_ : remote_payload_bytes_;
}

bool PeerLinks::progress_network() {
  const bool moved = network_->progress();
  while (std::optional<NetworkEvent> event = network_->next_event()) {
    if (event->kind == NetworkEvent::Kind::control) {
      contacts_.insert(event->peer);
      received_.push_back({event->peer, std::move(event->text)});
    } else if (event->kind == NetworkEvent::Kind::left) {
      departures_[event->peer] = {Presence::destroyed};
    } else if (event->kind == NetworkEvent::Kind::silent) {
      report_silence(event->peer, std::nullopt);
    } else {
      if (!health_.failed()) report_silence(event->peer, event->text);
      departures_[event->peer] = {Presence::ended, std::move(event->text)};
    }
  }
  return moved;
}

// A host is lost only when the control plane has not heard from it either.
void PeerLinks::report_silence(int peer, const std::optional<std::string>& breakage) const {
  if (AgentLink* const agent = health_.recorder().agent())
    agent->request(control::Silence{health_.recorder().communicator(), peer, breakage.has_value(),
                                    breakage.value_or("")});
}

void PeerLinks::send(int peer, const ControlMessage& message) {
  std::string bytes = encoded(message);
  if (roster_.is_local(peer)) {
    unsent_.push_back({peer, std::move(bytes)});
    return exchange_local_control();
  }
  contacts_.insert(peer);
  network_->notify(peer, bytes);
}

std::optional<std::pair<int, ControlMessage>> PeerLinks::receive() {
  if (received_.empty()) exchange_local_control();
  if (received_.empty()) return std::nullopt;
  const Queued first = std::move(received_.front());
  received_.pop_front();
  return std::pair(first.peer, decoded<ControlMessage>(first.bytes));
}

void PeerLinks::exchange_local_control() {
  std::erase_if(unsent_, [&](const Queued& queued) {
    Link& to = local_link(queued.peer, kControlChannel);
    std::byte* const room = to.reserve(queued.bytes.size());
    if (room == nullptr) return departure(queued.peer).has_value();
    std::ranges::copy(std::as_bytes(std::span(queued.bytes)), room);
    to.send();
    health_.page()[roster_.hosts.local_rank_of(queued.peer)].has_control_messages = true;
    return true;
  });
  // Merely to look at a link takes a page of memory, and a host may have thousands of communicators.
  std::atomic<bool>& has_control_messages = health_.page()[health_.host().local_rank()].has_control_messages;
  if (!has_control_messages || !has_control_messages.exchange(false)) return;
  for (int peer = 0; peer < health_.host().size(); ++peer) {
    Link& from = local_.link(peer, kControlChannel);
    for (std::span<const std::byte> bytes; !(bytes = from.peek()).empty(); from.release()) {
      received_.push_back(
          {health_.host()[peer].rank, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
    }
  }
}

std::optional<PeerLinks::Departure> PeerLinks::departure(int peer) const {
  if (roster_.is_local(peer)) {
    const Presence presence = health_.page()[roster_.hosts.local_rank_of(peer)].presence;
    return presence == Presence::present ? std::nullopt : std::optional(Departure{presence});
  }
  const auto found = departures_.find(peer);
  return found == departures_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace weft
