#include "transport/network/ucx/peer.h"

#include <algorithm>

namespace weft::network {
namespace {

// Many times the period at which a living peer calls progress(), yet a death shows within a second.
constexpr Seconds kProbeLimit{0.5};

template <uint8_t... kChannel>
auto make_links(Peer& peer, MessagePool& pool, std::integer_sequence<uint8_t, kChannel...>) {
  return std::array<CreditLink, sizeof...(kChannel)>{{{peer, pool, kChannel}...}};
}

}  // namespace

Peer::Peer(LocalEndpoint& local, int rank, NetAddress net_address)
    : local_(local),
      rank_(rank),
      connection_(local, rank, std::move(net_address)),
      links_(make_links(*this, local.pool, std::make_integer_sequence<uint8_t, NetworkLinks::kChannels>())) {
  connection_.advance();
}

void Peer::notify(std::string_view text) {
  Messages control;
  Message& message = local_.pool.take(text.size(), control);
  message.header = {.kind = MessageKind::control};
  std::ranges::copy(text, reinterpret_cast<char*>(message.payload.get()));
  send(control);
}

void Peer::say_goodbye() {
  if (!std::exchange(said_goodbye_, true)) send_empty(MessageKind::goodbye, sent_count_);
}

void Peer::send_empty(MessageKind kind, uint32_t number) {
  Messages empty;
  local_.pool.take(0, empty).header = {.number = number, .kind = kind};
  send(empty);
}

void Peer::send(Messages& messages) {
  if (ended_) return local_.pool.give(messages.front(), messages);
  Header& header = messages.front().header;
  for (int channel = 0; channel < NetworkLinks::kChannels; ++channel)
    header.released[channel] = links_[channel].tell_released();
  sent_count_ += header.kind == MessageKind::data || header.kind == MessageKind::control;
  connection_.send(messages);
}

void Peer::accept(Messages& messages, int nic) {
  Message& message = messages.front();
  const Header& header = message.header;
  was_heard_ = true;
  if (header.kind != MessageKind::hello) {
    local_.nic_in_use[nic] = true;
    for (int channel = 0; channel < NetworkLinks::kChannels; ++channel)
      links_[channel].hear_released(header.released[channel]);
  }
  switch (header.kind) {
    case MessageKind::data: ++arrived_count_; return links_[header.channel].accept(messages);
    case MessageKind::control:
      ++arrived_count_;
      if (!ended_) {
        local_.events.push_back({NetworkEvent::Kind::control,
                                 rank_,
                                 {reinterpret_cast<const char*>(message.payload.get()), message.bytes}});
      }
      break;
    case MessageKind::hello: connection_.hear_hello(nic, header.nic); break;
    case MessageKind::credit:
    case MessageKind::pong: break;
    case MessageKind::ping: send_empty(MessageKind::pong); break;
    case MessageKind::goodbye:
      final_count_ = header.number;
      unsettle();
      break;
    case MessageKind::farewell: heard_farewell_ = true; break;
    case MessageKind::probe: send_empty(MessageKind::alive); break;
    case MessageKind::alive:
      connection_.forget_lifeline();
      probe_.reset();
      break;
  }
  local_.pool.give(message, messages);
}

void Peer::check_silence() {
  if (std::exchange(was_heard_, false) || ended_ || said_goodbye_ || final_count_) return ping_.reset();
  if (!ping_) {
    send_empty(MessageKind::ping);
    ping_.emplace(local_.host_timeout);
  } else if (ping_->expired()) {
    local_.events.push_back({NetworkEvent::Kind::silent, rank_});
  }
}

void Peer::unsettle() {
  if (!std::exchange(unsettled_, true)) local_.unsettled.push_back(this);
}

bool Peer::owes_credit() const { return std::ranges::any_of(links_, &CreditLink::owes_credit); }

bool Peer::attend(bool all_read) {
  if (ended_) return unsettled_ = false;
  connection_.advance();
  if (owes_credit()) send_empty(MessageKind::credit);

  if (!probe_ && !connection_.lifeline_failure().empty()) {
    send_empty(MessageKind::probe);
    probe_.emplace(kProbeLimit);
  }

  const bool is_silent = probe_ && probe_->expired();
  std::string failure = is_silent ? connection_.lifeline_failure() : connection_.failure();
  const bool is_broken = !failure.empty();
  if (final_count_ == arrived_count_ && (connection_.is_chosen() || is_broken)) {
    send_empty(MessageKind::farewell);
    end(NetworkEvent::Kind::left, {});
  } else if (is_broken && (all_read || is_silent || !connection_.has_routes())) {
    end(NetworkEvent::Kind::lost, std::move(failure));
  }
  return unsettled_ = !ended_ && (is_broken || final_count_ || is_connecting());
}

void Peer::end(NetworkEvent::Kind kind, std::string text) {
  ended_ = true;
  connection_.drop_waiting_messages();
  // A peer that has confirmed our goodbye owes us none of its own.
  if (!heard_farewell_) local_.events.push_back({kind, rank_, std::move(text)});
}

}  // namespace weft::network
