#include <poll.h>

#include <algorithm>
#include <unordered_map>

#include "support/file_descriptor.h"
#include "support/text.h"
#include "transport/network/network_links.h"
#include "transport/network/ucx/peer.h"
#include "transport/network/ucx/ucx_gpu_links.h"

namespace weft {
namespace network {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// Polling a NIC is a system call, so those that carry nothing are only looked at this often.
constexpr auto kSweepPeriod = 1ms;
constexpr auto kTrimPeriod = 1s;
// A sleeper must wake to give up on silent routes.
constexpr std::chrono::microseconds kConnectingNap = 10ms;
// How long to read on for a broken peer's last words while others keep the NICs busy.
constexpr int kMaxReadRounds = 256;

class UcxLinks final : public NetworkLinks {
 public:
  explicit UcxLinks(const NetworkOptions& options)
      : local_(std::make_unique<LocalEndpoint>(options)), address_(local_->net_address.encode()) {}

  const std::string& address() const override { return address_; }
  void set_peers(std::function<std::string(int)> address_of) override { address_of_ = std::move(address_of); }

  Link& link(int rank, int channel) override { return peer(rank).link(channel); }

  void notify(int rank, std::string_view text) override {
    if (text.size() > kMaxControlBytes)
      fail(ErrorCode::internal, "a control message of {} bytes exceeds the limit of {}", text.size(),
           kMaxControlBytes);
    peer(rank).notify(text);
  }

  bool progress() override {
    const Clock::time_point now = Clock::now();
    const bool sweep = now >= next_sweep_ || is_connecting();
    if (sweep) next_sweep_ = now + kSweepPeriod;
    bool moved = poll_nics(sweep);

    // What a peer sent before its connection broke may still lie in another NIC, and comes before the news.
    const bool is_troubled = has_trouble();
    if (is_troubled) {
      for (int round = 0; round < kMaxReadRounds && poll_nics(true); ++round) {
      }
      for (const auto& nic : local_->nics) {
        for (const int rank : std::exchange(nic->troubled_peers(), {})) peer(rank).unsettle();
      }
    }
    if (!local_->unsettled.empty()) {
      const auto before = std::pair(local_->events.size(), local_->unsettled.size());
      std::erase_if(local_->unsettled, [&](Peer* unsettled) { return !unsettled->attend(is_troubled); });
      moved |= before != std::pair(local_->events.size(), local_->unsettled.size());
    }
    if (sweep && local_->reports_silence && silence_check_.expired()) {
      silence_check_ = Deadline(Peer::check_period(*local_));
      for (auto& [rank, known] : peers_) known.check_silence();
    }
    if (now >= next_trim_) {
      local_->pool.trim();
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
    for (const auto& nic : local_->nics) {
      if (!nic->arm()) return;
      watched_.push_back({.fd = nic->fd(), .events = POLLIN});
    }
    if (is_connecting()) limit = std::min(limit, kConnectingNap);
    const timespec timeout{.tv_sec = limit / 1s, .tv_nsec = std::chrono::nanoseconds(limit % 1s).count()};
    ::ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
  }

  std::optional<NetworkEvent> next_event() override {
    if (local_->events.empty()) return std::nullopt;
    NetworkEvent event = std::move(local_->events.front());
    local_->events.pop_front();
    return event;
  }

  bool drained() const override {
    return std::ranges::none_of(local_->nics, &NicWorker::has_awaited_sends) &&
           std::ranges::all_of(local_->unsettled, &Peer::is_drained);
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
    if (!local_) return;  // in a grandchild
    for (const auto& nic : local_->nics) nic->close_sockets();
    // Destroying them would call UCX, which would take the parent's sockets out of the epoll sets they share.
    static auto* const kept = new std::vector<std::pair<std::unique_ptr<LocalEndpoint>, Peers>>;
    kept->emplace_back(std::move(local_), std::move(peers_));
  }

  bool has_rdma() const override { return local_->devices.back().medium == Medium::rdma; }

  std::unique_ptr<GpuLinks> open_gpu_links(std::span<std::byte> region) const override {
    Device device = local_->devices.back();
    if (!has_rdma()) {
      std::vector<std::string> names;
      for (const Device& interface : local_->devices) {
        if (interface.medium == Medium::tcp || local_->devices.size() == 1) names.push_back(interface.name);
      }
      device.name = join(names, ",");
    }
    return network::open_gpu_links(device, local_->rank, region);
  }

  std::string describe() const override {
    const bool any_in_use = std::ranges::count(local_->nic_in_use, true) != 0;
    std::vector<std::string> parts;
    for (size_t nic = 0; nic < local_->devices.size(); ++nic) {
      const Device& device = local_->devices[nic];
      if (any_in_use && !local_->nic_in_use[nic]) continue;
      parts.push_back(fmt::format("{} on {}", device.medium == Medium::rdma ? "rdma" : "tcp", device.name));
    }
    return fmt::format("UCX {}: {}", Ucx::get().version(), join(parts, ", "));
  }

  size_t buffer_bytes() const override { return local_->pool.bytes(); }

 private:
  using Peers = std::unordered_map<int, Peer>;

  Peer& peer(int rank) {
    if (const auto known = peers_.find(rank); known != peers_.end()) return known->second;
    NetAddress net_address =
        in_context(fmt::format("rank {}", rank), [&] { return NetAddress::decode(address_of_(rank)); });
    Peer& added = peers_.try_emplace(rank, *local_, rank, std::move(net_address)).first->second;
    added.unsettle();
    return added;
  }

  bool is_connecting() const { return std::ranges::any_of(local_->unsettled, &Peer::is_connecting); }

  bool has_trouble() const {
    return std::ranges::any_of(local_->nics, [](const auto& nic) { return !nic->troubled_peers().empty(); });
  }

  bool poll_nics(bool all) {
    bool moved = false;
    for (int index = 0; index < std::ssize(local_->nics); ++index) {
      if (!all && !local_->nic_in_use[index]) continue;
      NicWorker& nic = *local_->nics[index];
      if (!nic.progress() && nic.arrived().empty()) continue;
      moved = true;
      if (!local_->nic_in_use[index]) next_sweep_ = {};  // a peer is connecting
      while (!nic.arrived().empty()) deliver(nic.arrived(), index);
    }
    return moved;
  }

  void deliver(Messages& arrived, int nic) {
    const Header& header = arrived.front().header;
    if (header.token != local_->net_address.token || header.channel >= kChannels)
      return local_->pool.give(arrived.front(), arrived);
    peer(header.source).accept(arrived, nic);
  }

  std::unique_ptr<LocalEndpoint> local_;
  std::string address_;
  std::function<std::string(int)> address_of_;
  Peers peers_;
  Clock::time_point next_sweep_;
  Clock::time_point next_trim_;
  Deadline silence_check_{Peer::check_period(*local_)};
  std::vector<pollfd> watched_;
};

}  // namespace
}  // namespace network

std::unique_ptr<NetworkLinks> NetworkLinks::open(const NetworkOptions& options) {
  raise_file_limit();  // each peer takes a socket
  return std::make_unique<network::UcxLinks>(options);
}

}  // namespace weft
