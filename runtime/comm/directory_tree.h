// The Directory's way from rank 0 to the leader of every host, over Weft's own links. So no launcher or store
// carries it, and no host sends it more than a few times.
#pragma once

#include <functional>

#include "runtime/comm/introductions.h"
#include "transport/network/network_links.h"

namespace weft {

// The encoded Directory, or why it will not come.
using DirectoryNews = std::variant<std::string, control::Verdict>;

// For a leader that has a parent. `meanwhile` may throw.
DirectoryNews receive_directory(NetworkLinks& network, const Relatives& relatives, Seconds timeout,
                                const std::function<void()>& meanwhile);
// It returns once the news has left, or at the deadline. A child that has ended, or takes nothing,
// shows in the communicator's first exchange.
void pass_on_directory(NetworkLinks& network, const Relatives& relatives, const DirectoryNews& news,
                       Seconds timeout, const std::function<void()>& meanwhile);

// A host waits a little longer than its parent, whose verdict comes nearer to the cause.
Seconds directory_limit(const Relatives& relatives, Seconds timeout);

}  // namespace weft
