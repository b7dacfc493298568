// How a rank uses its host's network devices.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/deadline.h"

namespace weft {

// Which messages carry a CRC32C of their contents.
enum class Checksums { off, tcp, all };

struct NetworkOptions {
  int rank = 0;
  // No peer is given up for less silence than this.
  Seconds host_timeout{60};
  // The owner has another path to the peers' hosts, and judges by both. So it is told of silence, and a peer
  // that has been reached once is waited for much longer.
  bool reports_silence = false;
  // The links that set this share one endpoint in a process: its sockets, UCX workers and buffers. The first
  // of them settles all that follows.
  bool shares_endpoint = false;

  std::string host;  // its name in messages
  bool logs_routes = false;
  // The nearest NICs, as "mlx5_0", "mlx5_0:1" or "eth0". Others serve where these do not reach.
  std::vector<std::string> near_devices;
  // The host's ranks that have the same nearest NICs deal them out, and this one is the `turn`-th of those.
  int turn = 0;
  int sharers = 1;
  // If set, no other device carries data.
  std::string only_device;
  bool allow_rdma = true;
  // UCX's own TCP transport in place of Weft's sockets. It lets anyone who can connect write to memory.
  bool ucx_tcp = false;
  Checksums checksums = Checksums::tcp;
  int threads = 1;    // that may move bytes over sockets at once, with the caller's
  int job_ranks = 2;  // by which UCX chooses its transports
  // Where sys/class/infiniband and dev/infiniband are looked for.
  std::filesystem::path system_root = "/";
};

}  // namespace weft
