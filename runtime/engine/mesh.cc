#include "runtime/engine/mesh.h"

#include "collectives/planner_options.h"
#include "runtime/call_id.h"

namespace weft {
namespace {

constexpr int kLetterChannel = kChannelCount;

static_assert(NetworkLinks::kChannels >= kChannelCount);
static_assert(ScheduleLimits{}.remote_message_bytes + sizeof(CallId) <= NetworkLinks::kMaxMessageBytes);
static_assert(ScheduleLimits{}.depth <= Link::kDepth);

}  // namespace

Mesh::Mesh(const Health& health, std::unique_ptr<NetworkLinks>&& network)
    : health_(health),
      roster_(health.roster()),
      local_payload_bytes_(standard_limits(roster_.hosts.sizes().max).local_message_bytes),
      local_(health.group(), kChannelCount + 1,
             std::max(local_payload_bytes_ + sizeof(CallId), kMaxLetterBytes)),
      network_(std::move(network)) {}

Link& Mesh::link(int peer, Channel channel) {
  if (roster_.is_local(peer)) return local_link(peer, static_cast<int>(channel));
  contacts_.insert(peer);
  return network_->link(peer, static_cast<int>(channel));
}

size_t Mesh::payload_bytes(int peer) const {
  return roster_.is_local(peer) ? local_payload_bytes_ : ScheduleLimits{}.remote_message_bytes;
}

bool Mesh::progress_network() {
  const bool moved = network_->progress();
  while (std::optional<NetworkEvent> event = network_->next_event()) {
    if (event->kind == NetworkEvent::Kind::notice) {
      contacts_.insert(event->peer);
      received_.push_back({event->peer, std::move(event->text)});
    } else if (event->kind == NetworkEvent::Kind::left) {
      departures_[event->peer] = {Presence::destroyed};
    } else if (event->kind == NetworkEvent::Kind::silent) {
      report_silence(event->peer, false);
    } else {
      departures_[event->peer] = {Presence::ended, std::move(event->text)};
      if (!health_.failed()) report_silence(event->peer, true);
    }
  }
  return moved;
}

// A host is lost only when the control plane has not heard from it either.
void Mesh::report_silence(int peer, bool is_broken) const {
  if (AgentLink* const agent = health_.recorder().agent())
    agent->request(control::Silence{health_.recorder().communicator(), peer, is_broken});
}

void Mesh::send_letter(int peer, std::string bytes) {
  if (roster_.is_local(peer)) {
    unsent_.push_back({peer, std::move(bytes)});
    return exchange_local_letters();
  }
  contacts_.insert(peer);
  network_->notify(peer, bytes);
}

std::optional<Mesh::Letter> Mesh::next_letter() {
  if (received_.empty()) exchange_local_letters();
  if (received_.empty()) return std::nullopt;
  Letter letter = std::move(received_.front());
  received_.pop_front();
  return letter;
}

void Mesh::exchange_local_letters() {
  std::erase_if(unsent_, [&](const Letter& letter) {
    Link& to = local_link(letter.peer, kLetterChannel);
    std::byte* const room = to.reserve(letter.bytes.size());
    if (room == nullptr) return departure(letter.peer).has_value();
    std::ranges::copy(std::as_bytes(std::span(letter.bytes)), room);
    to.send();
    health_.page()[roster_.hosts.place_of(letter.peer)].has_letters = true;
    return true;
  });
  // Merely to look at a link takes a page of memory, and a host may have thousands of communicators.
  std::atomic<bool>& has_letters = health_.page()[health_.group().index()].has_letters;
  if (!has_letters || !has_letters.exchange(false)) return;
  for (int member = 0; member < health_.group().size(); ++member) {
    Link& from = local_.link(member, kLetterChannel);
    for (std::span<const std::byte> bytes; !(bytes = from.peek()).empty(); from.release()) {
      received_.push_back(
          {health_.group().member(member).rank, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
    }
  }
}

std::optional<Mesh::Departure> Mesh::departure(int peer) const {
  if (roster_.is_local(peer)) {
    const Presence presence = health_.page()[roster_.hosts.place_of(peer)].presence;
    return presence == Presence::present ? std::nullopt : std::optional(Departure{presence});
  }
  const auto found = departures_.find(peer);
  return found == departures_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace weft
