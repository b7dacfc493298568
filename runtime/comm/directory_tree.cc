#include "runtime/comm/directory_tree.h"

#include <cstring>

#include "runtime/call/channel.h"

namespace weft {
namespace {

constexpr int kDirectoryChannel = static_cast<int>(Channel::host_calls);
constexpr size_t kDirectoryPieceBytes = 128 * kKiB;
constexpr std::chrono::milliseconds kDirectoryNap{5};
constexpr Seconds kMarginForEachLevel{0.5};

}  // namespace

Seconds directory_limit(const Relatives& relatives, Seconds timeout) {
  return timeout + relatives.depth * kMarginForEachLevel;
}

DirectoryNews receive_directory(NetworkLinks& network, const Relatives& relatives, Seconds timeout,
                                const std::function<void()>& meanwhile) {
  const RankIdentity parent = relatives.parent.value_or(Relatives::Leader{}).identity();
  Link& link = network.link(parent.rank, kDirectoryChannel);
  std::string received;
  for (const Deadline deadline(directory_limit(relatives, timeout));; network.wait(kDirectoryNap)) {
    const NetworkLinks::Reach reach = network.reach(parent.rank);
    for (std::span<const std::byte> piece; !(piece = link.peek()).empty();) {
      received.append(reinterpret_cast<const char*>(piece.data()), piece.size());
      link.release();
      if (received.size() == sizeof(size_t) + decoded<size_t>(received))
        return decoded<DirectoryNews>(decoded<std::string>(received));
    }
    meanwhile();
    if (reach.has_ended) {
      return control::Verdict{
          0, ErrorCode::peer_lost,
          fmt::format("{} was lost during start-up: {}", parent.describe(), reach.trouble), parent.rank};
    }
    if (deadline.expired()) {
      return control::Verdict{
          0, ErrorCode::timeout,
          fmt::format("{} has not answered during start-up for {:g} s (WEFT_TIMEOUT){}{}", parent.describe(),
                      timeout.count(), reach.trouble.empty() ? "" : ": ", reach.trouble),
          parent.rank};
    }
  }
}

void pass_on_directory(NetworkLinks& network, const Relatives& relatives, const DirectoryNews& news,
                       Seconds timeout, const std::function<void()>& meanwhile) {
  const std::string whole = encoded(encoded(news));
  std::vector<std::string_view> unsent(relatives.children.size(), whole);
  std::optional<Deadline> last_moment;
  for (const Deadline deadline(timeout); !deadline.expired(); network.wait(kDirectoryNap)) {
    bool is_sent = true;
    for (size_t child = 0; child < unsent.size(); ++child) {
      const int rank = relatives.children[child].rank;
      Link& link = network.link(rank, kDirectoryChannel);
      std::string_view& rest = unsent[child];
      while (!rest.empty()) {
        const size_t bytes = std::min(rest.size(), kDirectoryPieceBytes);
        std::byte* const room = link.reserve(bytes);
        if (room == nullptr) break;
        std::memcpy(room, rest.data(), bytes);
        link.send();
        rest.remove_prefix(bytes);
      }
      is_sent &= rest.empty() || network.reach(rank).has_ended;
    }
    if (is_sent && !last_moment) last_moment.emplace(kMarginForEachLevel);
    if (last_moment && (network.drained() || last_moment->expired())) return;
    meanwhile();
  }
}

}  // namespace weft
