#include "tests/transport/rank.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <future>
#include <sstream>
#include <thread>

#include "support/shared_library.h"
#include "transport/shm/host_domain.h"
#include "transport/shm/shared_links.h"

namespace weft::testing {
namespace {

using std::chrono_literals::operator""ms;

constexpr Seconds kHang{60};

std::span<const std::byte> contents(int sender, size_t bytes, int tag) {
  constexpr size_t kVariants = 4093;
  static const std::vector<std::byte> noise = [] {
    std::vector<std::byte> made(Rank::kMaxBytes + kVariants);
    uint32_t state = 1;
    for (std::byte& byte : made) byte = static_cast<std::byte>((state = state * 1664525 + 1013904223) >> 24);
    return made;
  }();
  return {&noise[(tag * 17 + sender * 1009) % kVariants], bytes};
}

class SharedRank final : public Rank {
 public:
  SharedRank(int rank, int size, const Board& board)
      : Rank(rank), group_(meet(rank, size, board)), links_(group_, NetworkLinks::kChannels, kMaxBytes) {}

  Link& link(int peer, int channel) override { return links_.link(peer, channel); }
  bool has_ended(int peer) override { return std::ranges::count(group_.hung_up(), peer) != 0; }

 private:
  static HostDomain meet(int rank, int size, const Board& board) {
    const LocalListener listener;
    board.post(std::to_string(rank), listener.name());
    std::vector<RankIdentity> members;
    members.reserve(size);
    for (int peer = 0; peer < size; ++peer)
      members.push_back({.rank = peer, .socket = board.read(std::to_string(peer))});
    return {std::move(members), rank, listener, kHang};
  }

  void pause() override { std::this_thread::yield(); }

  HostDomain group_;
  SharedLinks links_;
};

}  // namespace

Board::Board() : owned_(true) {
  std::string name = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) fail_errno("make a folder");
  folder_ = name;
}

Board::~Board() {
  std::error_code ignored;
  if (owned_) remove_all(folder_, ignored);
}

void Board::post(const std::string& name, const std::string& text) const {
  std::ofstream(folder_ / (name + ".part")) << text;
  rename(folder_ / (name + ".part"), folder_ / name);
}

std::string Board::read(const std::string& name) const {
  for (const Deadline deadline(kHang); !has(name); std::this_thread::sleep_for(1ms)) {
    if (deadline.expired()) fail(ErrorCode::timeout, "nobody has posted '{}'", name);
  }
  return (std::ostringstream() << std::ifstream(folder_ / name).rdbuf()).str();
}

std::unique_ptr<Rank> Rank::join(const std::string& kind, int rank, int size, const Board& board) {
  if (kind == "shared") return std::make_unique<SharedRank>(rank, size, board);
  return std::make_unique<NetworkRank>(options_for(kind, rank), board);
}

void Rank::await(const std::function<bool()>& condition) {
  for (const Deadline deadline(kHang); !condition(); pause()) {
    if (deadline.expired()) fail(ErrorCode::timeout, "rank {} hangs{}", rank_, unread_news());
  }
}

bool Rank::try_send(int peer, size_t bytes, int tag, int channel) {
  std::byte* const room = link(peer, channel).reserve(bytes);
  if (room == nullptr) return false;
  std::memcpy(room, contents(rank_, bytes, tag).data(), bytes);
  link(peer, channel).send();
  return true;
}

void Rank::send(int peer, size_t bytes, int tag, int channel) {
  await([&] { return try_send(peer, bytes, tag, channel); });
}

void Rank::receive(int peer, size_t bytes, int tag, int channel) {
  std::span<const std::byte> message;
  await([&] { return !(message = link(peer, channel).peek()).empty(); });
  if (message.size() != bytes || std::memcmp(message.data(), contents(peer, bytes, tag).data(), bytes) != 0 ||
      reinterpret_cast<uintptr_t>(message.data()) % Link::kAlignment != 0) {
    fail(ErrorCode::mismatch, "message {} from rank {} is wrong: {} bytes at {}, for {} sent", tag, peer,
         message.size(), static_cast<const void*>(message.data()), bytes);
  }
  link(peer, channel).release();
}

NetworkRank::NetworkRank(const NetworkOptions& options, const Board& board)
    : Rank(options.rank),
      network(NetworkLinks::open(options)),
      uses_ucx_(options.ucx_tcp || network->has_rdma()) {
  board.post(std::to_string(rank()), network->address());
  network->set_peers(kLinkSecret, [&board](int peer) { return board.read(std::to_string(peer)); });
}

bool NetworkRank::has_ended(int peer) {
  const std::optional<NetworkEvent> event = network->next_event();
  return event && event->peer == peer && event->kind != NetworkEvent::Kind::control;
}

void NetworkRank::drain() {
  await([&] { return network->drained(); });
}

void NetworkRank::leave() {
  if (!network->close(kHang).empty()) fail(ErrorCode::timeout, "rank {}'s goodbye went unanswered", rank());
}

NetworkEvent NetworkRank::await_event() {
  std::optional<NetworkEvent> event;
  await([&] { return (event = network->next_event()).has_value(); });
  return std::move(event).value_or(NetworkEvent{});
}

bool NetworkRank::is_on_its_best_device(int peer) const {
  const std::string device = network->describe(peer);
  return !device.empty() && device.starts_with("tcp") != uses_ucx_;
}

bool NetworkRank::has_old_ucx_on_rdma() const {
  if (!network->has_rdma()) return false;
  const SharedLibrary ucx({"libucp.so.0"});
  const auto version = reinterpret_cast<const char* (*)()>(ucx.find("ucp_get_version_string"));
  return std::string_view(version()).starts_with("1.13");
}

NetworkOptions options_for(const std::string& kind, int rank) {
  return {.rank = rank,
          .host = fmt::format("host{}", rank),
          .ucx_tcp = kind == "ucx",
          .threads = kind == "threads" ? 3 : 1};
}

void NetworkRank::pause() { network->wait(5ms); }

std::string NetworkRank::unread_news() {
  std::string news;
  while (const std::optional<NetworkEvent> event = network->next_event())
    news += fmt::format("; rank {}: {}", event->peer,
                        event->kind == NetworkEvent::Kind::left ? "left" : event->text);
  return news;
}

void in_threads(int size, const std::function<void(int)>& body) {
  std::vector<std::future<void>> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) threads.push_back(std::async(std::launch::async, body, rank));
  for (std::future<void>& thread : threads) thread.get();
}

int break_tcp_connections() {
  int broken = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    sockaddr_storage peer{};
    socklen_t length = sizeof peer;
    if (::getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &length) == 0 && peer.ss_family == AF_INET)
      broken += static_cast<int>(::shutdown(fd, SHUT_RDWR) == 0);
  }
  return broken;
}

void stay_on_loopback() { ::setenv("UCX_NET_DEVICES", "lo", /*replace=*/0); }

std::vector<std::string> peer_command(const std::string& role, const std::string& kind, int rank, int size,
                                      const Board& board) {
  return {std::string(WEFT_BIN_DIR) + "/link_peer",
          role,
          kind,
          std::to_string(rank),
          std::to_string(size),
          board.folder()};
}

}  // namespace weft::testing
