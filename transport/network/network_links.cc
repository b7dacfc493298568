#include "transport/network/network_links.h"

#include <algorithm>

#include "support/text.h"
#include "transport/network/lent_buffers.h"
#include "transport/network/local_endpoint.h"
#include "transport/network/remote_rank.h"

namespace weft {
namespace network {
namespace {

// Another rank's thread may take this one's messages off the sockets, and wakes nobody.
constexpr std::chrono::microseconds kNapBesideOthers{500};

class EndpointLinks final : public NetworkLinks {
 public:
  explicit EndpointLinks(const NetworkOptions& options) : local_(LocalEndpoint::open(options)) {
    const std::scoped_lock lock(local_->mutex);
    const uint32_t slot = ++local_->last_slot;
    address_ = RankAddress{local_->address, slot}.encode();
    self_ = std::make_unique<LocalRank>(
        LocalRank{*local_, options.rank, slot, options.host_timeout, options.reports_silence});
    local_->ranks[slot] = self_.get();
  }

  ~EndpointLinks() override {
    if (local_->is_inherited()) {
      std::ignore = self_.release();
      return;
    }
    const std::scoped_lock lock(local_->mutex);
    local_->ranks.erase(self_->slot);
    self_.reset();
  }

  const std::string& address() const override { return address_; }

  void set_peers(std::string_view secret, std::function<std::string(int)> address_of) override {
    const std::scoped_lock lock(local_->mutex);
    key_ = &local_->sockets.add_key(secret);
    address_of_ = std::move(address_of);
  }

  NetworkLink& link(int rank, int channel) override { return other(rank).link(channel); }

  void notify(int rank, std::string_view text) override {
    if (text.size() > kMaxControlBytes)
      fail(ErrorCode::internal, "a control message of {} bytes exceeds the limit of {}", text.size(),
           kMaxControlBytes);
    RemoteRank& receiver = other(rank);
    const std::scoped_lock lock(local_->mutex);
    receiver.send(MessageKind::control, text);
  }

  std::unique_ptr<UserBuffers> lend(std::span<const std::byte> in, std::span<std::byte> out) override {
    return std::make_unique<LentBuffers>(local_, in, out);
  }

  bool progress() override {
    const std::unique_lock lock(local_->mutex, std::try_to_lock);
    return lock && progress_locked();
  }

  void wait(std::chrono::microseconds limit) override {
    using std::chrono_literals::operator""s;
    {
      const std::scoped_lock lock(local_->mutex);
      // UCX wakes a sleeper only for what is new since its workers last ran dry.
      if (progress_locked() || !local_->arm(watched_)) return;
      limit = std::min<std::chrono::microseconds>(limit, LocalEndpoint::kTick);
      if (local_->ranks.size() > 1) limit = std::min(limit, kNapBesideOthers);
      if (local_->ucx) limit = std::min(limit, local_->ucx->longest_nap());
    }
    const timespec timeout{.tv_sec = limit / 1s, .tv_nsec = std::chrono::nanoseconds(limit % 1s).count()};
    ::ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
  }

  std::optional<NetworkEvent> next_event() override {
    const std::scoped_lock lock(local_->mutex);
    if (self_->events.empty()) return std::nullopt;
    NetworkEvent event = std::move(self_->events.front());
    self_->events.pop_front();
    return event;
  }

  Reach reach(int rank) override {
    const RemoteRank& peer = other(rank);
    const std::scoped_lock lock(local_->mutex);
    return peer.reach();
  }

  bool drained() override {
    const std::scoped_lock lock(local_->mutex);
    settle();
    return self_->unsettled.empty();
  }

  std::vector<int> close(Seconds limit) override {
    for (const Deadline deadline(limit);; wait(LocalEndpoint::kTick)) {
      const std::scoped_lock lock(local_->mutex);
      self_->is_leaving = true;
      std::vector<int> unconfirmed;
      for (auto& [rank, known] : self_->others) {
        known.say_goodbye();
        if (!known.has_confirmed_goodbye()) unconfirmed.push_back(rank);
      }
      if (unconfirmed.empty() || deadline.expired()) {
        std::ranges::sort(unconfirmed);
        return unconfirmed;
      }
    }
  }

  bool has_rdma() const override {
    const std::scoped_lock lock(local_->mutex);
    return std::ranges::any_of(local_->ports,
                               [](const UcxPort& port) { return port.is_own && port.is_rdma; });
  }

  std::unique_ptr<GpuLinks> open_gpu_links(std::span<std::byte> region) const override {
    if (!local_->ucx)
      fail(ErrorCode::unsupported, "UCX moves GPU memory only over RDMA, or with WEFT_UCX_TCP=1");
    return local_->ucx->open_gpu_links(self_->rank, region);
  }

  std::string describe(int rank) const override {
    const std::scoped_lock lock(local_->mutex);
    const auto known = self_->others.find(rank);
    const Peer* const peer = known == self_->others.end() ? nullptr : known->second.peer();
    return peer == nullptr ? "" : peer->routes().describe();
  }

  NetworkCounters counters() const override {
    const std::scoped_lock lock(local_->mutex);
    return local_->counters;
  }

  NetworkTraffic take_traffic() override {
    const std::scoped_lock lock(local_->mutex);
    return local_->take_traffic();
  }

  size_t buffer_bytes() const override {
    const std::scoped_lock lock(local_->mutex);
    return local_->pool.bytes();
  }

 private:
  RemoteRank& other(int rank) {
    std::unique_lock lock(local_->mutex);
    if (const auto known = self_->others.find(rank); known != self_->others.end()) return known->second;
    lock.unlock();
    const RankAddress theirs =
        in_context(fmt::format("rank {}", rank), [&] { return RankAddress::decode(address_of_(rank)); });
    lock.lock();
    Peer& peer = local_->peer_at(theirs.endpoint, *key_);
    const auto [entry, is_new] = self_->others.try_emplace(rank, *self_, peer, rank, theirs.slot);
    if (is_new) {
      // An endpoint that no longer has that slot needs the rank's number to say so.
      entry->second.send(
          local_->pool.take({.number = static_cast<uint32_t>(rank), .kind = MessageKind::open}));
    }
    return entry->second;
  }

  void settle() {
    std::erase_if(self_->unsettled, [](RemoteRank* rank) { return rank->settle(); });
  }

  bool progress_locked() {
    settle();
    const bool moved = local_->progress();
    return std::exchange(self_->has_news, false) || moved;
  }

  std::shared_ptr<LocalEndpoint> local_;
  std::unique_ptr<LocalRank> self_;
  std::string address_;
  const LinkKey* key_ = nullptr;
  std::function<std::string(int)> address_of_;
  std::vector<pollfd> watched_;
};

}  // namespace
}  // namespace network

std::unique_ptr<NetworkLinks> NetworkLinks::open(const NetworkOptions& options) {
  raise_file_limit();  // each peer takes a socket
  return std::make_unique<network::EndpointLinks>(options);
}

}  // namespace weft
