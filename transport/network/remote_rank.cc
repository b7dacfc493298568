#include "transport/network/remote_rank.h"

#include <algorithm>

#include "transport/network/local_endpoint.h"

namespace weft::network {
namespace {

// Where the agents judge whether a host is lost, this only bounds a wait that they leave open.
constexpr Seconds kLongestOutage{15 * 60};

template <uint8_t... kChannel>
auto make_links(LocalEndpoint& local, RemoteRank& rank, std::integer_sequence<uint8_t, kChannel...>) {
  return std::array<CreditLink, sizeof...(kChannel)>{{{local, rank, kChannel}...}};
}

}  // namespace

RemoteRank::RemoteRank(LocalRank& local, Peer& peer, int rank, uint32_t slot)
    : local_(local),
      peer_(&peer),
      rank_(rank),
      slot_(slot),
      links_(
          make_links(local.endpoint, *this, std::make_integer_sequence<uint8_t, NetworkLinks::kChannels>())) {
  peer.ranks.push_back(this);
}

RemoteRank::~RemoteRank() {
  if (peer_ == nullptr) return;
  std::erase(peer_->ranks, this);
  try {
    if (!goodbye_) send(MessageKind::abort, "it dropped its links without a goodbye");
  } catch (...) {  // NOLINT(bugprone-empty-catch): the other's deadline remains
  }
}

void RemoteRank::send(MessageKind kind, std::string_view payload) {
  send(local_.endpoint.pool.take(kind, payload));
}

void RemoteRank::send(MessageRef message) {
  if (peer_ == nullptr) return;
  Header& header = message->header;
  header.to_slot = slot_;
  header.from_slot = local_.slot;
  header.source = local_.rank;
  header.wants_ack = header.kind == MessageKind::goodbye;
  for (int channel = 0; channel < NetworkLinks::kChannels; ++channel)
    header.released[channel] = links_[channel].tell_released();
  message->rank = rank_;
  const MessageKind kind = header.kind;
  const uint32_t sequence = peer_->send(std::move(message));
  if (kind == MessageKind::goodbye) goodbye_ = sequence;
  if (kind != MessageKind::data && kind != MessageKind::credit) return;
  awaited_ = sequence;
  note_debt();
}

void RemoteRank::accept(MessageRef message) {
  if (peer_ == nullptr) return;
  const Header& header = message->header;
  local_.has_news = true;
  for (int channel = 0; channel < NetworkLinks::kChannels; ++channel)
    links_[channel].hear_released(header.released[channel]);
  switch (header.kind) {
    case MessageKind::data: return links_[header.channel].accept(std::move(message));
    case MessageKind::control:
      return local_.events.push_back({NetworkEvent::Kind::control, rank_, std::string(message->text())});
    case MessageKind::goodbye: return end(NetworkEvent::Kind::left, {});
    case MessageKind::abort: return end(NetworkEvent::Kind::lost, std::string(message->text()));
    default: return;
  }
}

void RemoteRank::note_debt() {
  if (!is_unsettled_) local_.unsettled.push_back(this);
  is_unsettled_ = true;
}

bool RemoteRank::settle() {
  if (peer_ != nullptr && std::ranges::any_of(links_, &CreditLink::owes_credit)) send(MessageKind::credit);
  is_unsettled_ = peer_ != nullptr && awaited_ && !peer_->has_sent(*awaited_);
  if (!is_unsettled_) awaited_.reset();
  return !is_unsettled_;
}

void RemoteRank::tick() {
  const PeerRoutes& routes = peer_->routes();
  const bool is_patient = local_.reports_silence && routes.has_worked();
  if (routes.outage() > (is_patient ? std::max(local_.host_timeout, kLongestOutage) : local_.host_timeout)) {
    send(MessageKind::abort, kGivenUp);
    return end(NetworkEvent::Kind::lost, routes.account());
  }
  if (!local_.reports_silence || goodbye_ || peer_->silence() < local_.host_timeout ||
      !silence_pause_.expired())
    return;
  silence_pause_ = Deadline(local_.host_timeout / 32);
  local_.events.push_back({NetworkEvent::Kind::silent, rank_});
}

NetworkLinks::Reach RemoteRank::reach() const {
  if (peer_ == nullptr) return {true, ending_};
  return {false, peer_->routes().outage() > Seconds(0) ? peer_->routes().account() : ""};
}

void RemoteRank::say_goodbye() {
  if (!goodbye_) send(MessageKind::goodbye);
}

bool RemoteRank::has_confirmed_goodbye() const {
  return peer_ == nullptr || (goodbye_ && peer_->has_confirmed(*goodbye_));
}

void RemoteRank::end(NetworkEvent::Kind kind, std::string text) {
  // One that has confirmed our goodbye owes us none of its own.
  const bool is_news = !has_confirmed_goodbye();
  std::erase(std::exchange(peer_, nullptr)->ranks, this);
  ending_ = kind == NetworkEvent::Kind::left ? "it has left" : text;
  local_.has_news = true;
  if (is_news) local_.events.push_back({kind, rank_, std::move(text)});
}

}  // namespace weft::network
