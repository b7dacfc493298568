#include "transport/network/peer.h"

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

Peer::Peer(Station& station, int rank, Card card)
    : station_(station),
      rank_(rank),
      connection_(station, rank, std::move(card)),
      links_(
          make_links(*this, station.pool, std::make_integer_sequence<uint8_t, NetworkLinks::kChannels>())) {
  connection_.advance();
}

void Peer::notify(std::string_view text) {
  Messages notice;
  Message& message = station_.pool.take(text.size(), notice);
  message.header = {.kind = MessageKind::notice};
  std::ranges::copy(text, reinterpret_cast<char*>(message.payload.get()));
  send(notice);
}

void Peer::say_goodbye() {
  if (!std::exchange(said_goodbye_, true)) send_empty(MessageKind::goodbye, sent_count_);
}

void Peer::send_empty(MessageKind kind, uint32_t number) {
  Messages empty;
  station_.pool.take(0, empty).header = {.number = number, .kind = kind};
  send(empty);
}

void Peer::send(Messages& messages) {
  if (ended_) return station_.pool.give(messages.front(), messages);
  Header& header = messages.front().header;
  for (int channel = 0; channel < NetworkLinks::kChannels; ++channel)
    header.released[channel] = links_[channel].tell_released();
  sent_count_ += header.kind == MessageKind::data || header.kind == MessageKind::notice;
  connection_.send(messages);
}

void Peer::accept(Messages& messages, int lane) {
  Message& message = messages.front();
  const Header& header = message.header;
  was_heard_ = true;
  if (header.kind != MessageKind::hello) {
    station_.lane_in_use[lane] = true;
    for (int channel = 0; channel < NetworkLinks::kChannels; ++channel)
      links_[channel].hear_released(header.released[channel]);
  }
  switch (header.kind) {
    case MessageKind::data: ++arrived_count_; return links_[header.channel].accept(messages);
    case MessageKind::notice:
      ++arrived_count_;
      if (!ended_) {
        station_.events.push_back({NetworkEvent::Kind::notice,
                                   rank_,
                                   {reinterpret_cast<const char*>(message.payload.get()), message.bytes}});
      }
      break;
    case MessageKind::hello: connection_.hear_hello(lane, header.lane); break;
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
  station_.pool.give(message, messages);
}

void Peer::check_silence() {
  if (std::exchange(was_heard_, false) || ended_ || said_goodbye_ || final_count_) return ping_.reset();
  if (!ping_) {
    send_empty(MessageKind::ping);
    ping_.emplace(station_.host_timeout);
  } else if (ping_->expired()) {
    station_.events.push_back({NetworkEvent::Kind::silent, rank_});
  }
}

void Peer::unsettle() {
  if (!std::exchange(unsettled_, true)) station_.unsettled.push_back(this);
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
  if (!heard_farewell_) station_.events.push_back({kind, rank_, std::move(text)});
}

}  // namespace weft::network
