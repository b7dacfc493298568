#include <poll.h>

#include <algorithm>
#include <unordered_map>

#include "support/file_descriptor.h"
#include "support/text.h"
#include "transport/network/peer.h"
#include "transport/network/ucx_gpu_links.h"
#include "transport/network_links.h"

namespace weft {
namespace network {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// Polling a lane is a system call, so those that carry nothing are only looked at this often.
constexpr auto kSweepPeriod = 1ms;
constexpr auto kTrimPeriod = 1s;
// A sleeper must wake to give up on silent routes.
constexpr std::chrono::microseconds kConnectingNap = 10ms;
// How long to read on for a broken peer's last words while others keep the lanes busy.
constexpr int kMaxReadRounds = 256;

class UcxLinks final : public NetworkLinks {
 public:
  explicit UcxLinks(const NetworkOptions& options)
      : station_(std::make_unique<Station>(options)), address_(station_->card.encode()) {}

  const std::string& address() const override { return address_; }
  void set_peers(std::function<std::string(int)> address_of) override { address_of_ = std::move(address_of); }

  Link& link(int rank, int channel) override { return peer(rank).link(channel); }

  void notify(int rank, std::string_view text) override {
    if (text.size() > kMaxNoticeBytes)
      fail(ErrorCode::internal, "a notice of {} bytes exceeds the limit of {}", text.size(), kMaxNoticeBytes);
    peer(rank).notify(text);
  }

  bool progress() override {
    const Clock::time_point now = Clock::now();
    const bool sweep = now >= next_sweep_ || is_connecting();
    if (sweep) next_sweep_ = now + kSweepPeriod;
    bool moved = poll_lanes(sweep);

    // What a peer sent before its connection broke may still lie in another lane, and comes before the news.
    const bool is_troubled = has_trouble();
    if (is_troubled) {
      for (int round = 0; round < kMaxReadRounds && poll_lanes(true); ++round) {
      }
      for (const auto& lane : station_->lanes) {
        for (const int rank : std::exchange(lane->troubled_peers(), {})) peer(rank).unsettle();
      }
    }
    if (!station_->unsettled.empty()) {
      const auto before = std::pair(station_->events.size(), station_->unsettled.size());
      std::erase_if(station_->unsettled, [&](Peer* unsettled) { return !unsettled->attend(is_troubled); });
      moved |= before != std::pair(station_->events.size(), station_->unsettled.size());
    }
    if (sweep && station_->reports_silence && silence_check_.expired()) {
      silence_check_ = Deadline(Peer::check_period(*station_));
      for (auto& [rank, known] : peers_) known.check_silence();
    }
    if (now >= next_trim_) {
      station_->pool.trim();
      next_trim_ = now + kTrimPeriod;
    }
    return moved || is_troubled;
  }

  void wait(std::chrono::microseconds limit) override {
    // UCX wakes a sleeper only for what is new since its workers last ran dry.
    next_sweep_ = {};
    if (progress() || has_trouble()) return;
    next_sweep_ = {};
    watched_.clear();
    for (const auto& lane : station_->lanes) {
      if (!lane->arm()) return;
      watched_.push_back({.fd = lane->fd(), .events = POLLIN});
    }
    if (is_connecting()) limit = std::min(limit, kConnectingNap);
    const timespec timeout{.tv_sec = limit / 1s, .tv_nsec = std::chrono::nanoseconds(limit % 1s).count()};
    ::ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
  }

  std::optional<NetworkEvent> next_event() override {
    if (station_->events.empty()) return std::nullopt;
    NetworkEvent event = std::move(station_->events.front());
    station_->events.pop_front();
    return event;
  }

  bool drained() const override {
    return std::ranges::none_of(station_->lanes, &Lane::has_awaited_sends) &&
           std::ranges::all_of(station_->unsettled, &Peer::is_drained);
  }

  std::vector<int> close(Seconds limit) override {
    const Deadline deadline(limit);
    for (;;) {
      std::vector<int> unconfirmed;
      for (auto& [rank, known] : peers_) {  // more may turn up meanwhile
        known.say_goodbye();
        if (!known.has_confirmed_goodbye()) unconfirmed.push_back(rank);
      }
      if (unconfirmed.empty() || deadline.expired()) {
        std::ranges::sort(unconfirmed);
        return unconfirmed;
      }
      wait(kConnectingNap);
    }
  }

  void forked() override {
    if (!station_) return;  // in a grandchild
    for (const auto& lane : station_->lanes) lane->close_sockets();
    // Destroying them would call UCX, which would take the parent's sockets out of the epoll sets they share.
    static auto* const kept = new std::vector<std::pair<std::unique_ptr<Station>, Peers>>;
    kept->emplace_back(std::move(station_), std::move(peers_));
  }

  bool has_rdma() const override { return station_->devices.back().medium == Medium::rdma; }

  std::unique_ptr<GpuLinks> open_gpu_links(std::span<std::byte> region) const override {
    Device device = station_->devices.back();
    if (!has_rdma()) {
      std::vector<std::string> names;
      for (const Device& interface : station_->devices) {
        if (interface.medium == Medium::tcp || station_->devices.size() == 1) names.push_back(interface.name);
      }
      device.name = join(names, ",");
    }
    return network::open_gpu_links(device, station_->rank, region);
  }

  std::string describe() const override {
    const bool any_in_use = std::ranges::count(station_->lane_in_use, true) != 0;
    std::vector<std::string> parts;
    for (size_t lane = 0; lane < station_->devices.size(); ++lane) {
      const Device& device = station_->devices[lane];
      if (any_in_use && !station_->lane_in_use[lane]) continue;
      parts.push_back(fmt::format("{} on {}", device.medium == Medium::rdma ? "rdma" : "tcp", device.name));
    }
    return fmt::format("UCX {}: {}", Ucx::get().version(), join(parts, ", "));
  }

  size_t buffer_bytes() const override { return station_->pool.bytes(); }

 private:
  using Peers = std::unordered_map<int, Peer>;

  Peer& peer(int rank) {
    if (const auto known = peers_.find(rank); known != peers_.end()) return known->second;
    Card card = in_context(fmt::format("rank {}", rank), [&] { return Card::decode(address_of_(rank)); });
    Peer& added = peers_.try_emplace(rank, *station_, rank, std::move(card)).first->second;
    added.unsettle();
    return added;
  }

  bool is_connecting() const { return std::ranges::any_of(station_->unsettled, &Peer::is_connecting); }

  bool has_trouble() const {
    return std::ranges::any_of(station_->lanes,
                               [](const auto& lane) { return !lane->troubled_peers().empty(); });
  }

  bool poll_lanes(bool all) {
    bool moved = false;
    for (int index = 0; index < std::ssize(station_->lanes); ++index) {
      if (!all && !station_->lane_in_use[index]) continue;
      Lane& lane = *station_->lanes[index];
      if (!lane.progress() && lane.arrived().empty()) continue;
      moved = true;
      if (!station_->lane_in_use[index]) next_sweep_ = {};  // a peer is connecting
      while (!lane.arrived().empty()) deliver(lane.arrived(), index);
    }
    return moved;
  }

  void deliver(Messages& arrived, int lane) {
    const Header& header = arrived.front().header;
    if (header.token != station_->card.token || header.channel >= kChannels)
      return station_->pool.give(arrived.front(), arrived);
    peer(header.source).accept(arrived, lane);
  }

  std::unique_ptr<Station> station_;
  std::string address_;
  std::function<std::string(int)> address_of_;
  Peers peers_;
  Clock::time_point next_sweep_;
  Clock::time_point next_trim_;
  Deadline silence_check_{Peer::check_period(*station_)};
  std::vector<pollfd> watched_;
};

}  // namespace
}  // namespace network

std::unique_ptr<NetworkLinks> NetworkLinks::open(const NetworkOptions& options) {
  raise_file_limit();  // each peer takes a socket
  return std::make_unique<network::UcxLinks>(options);
}

}  // namespace weft
