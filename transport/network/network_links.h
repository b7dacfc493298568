// One rank's links to the ranks on other hosts. It has no thread of its own: things move in progress(). One
// thread at a time may use it and its links, and only close() and wait() block.
//
// Before its owner turns to other work, it calls progress() until drained(). From then on some thread calls
// progress() every few tens of milliseconds, so that peers can connect and leave. Before the process exits it
// calls close(), since a kernel drops what a dead process has not yet got across.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/deadline.h"
#include "support/units.h"
#include "transport/link.h"
#include "transport/network/gpu_links.h"

namespace weft {

struct NetworkOptions {
  int rank = 0;
  // This rank's place on its host, by which ranks spread over devices that are equally good.
  int local_rank = 0;
  // The nearest NICs, as "mlx5_0", "mlx5_0:1" or "eth0". Others serve where these do not reach.
  std::vector<std::string> preferred_devices;
  // If set, no other device is used, and the owner must learn of a peer's end in another way.
  std::string only_device;
  bool allow_rdma = true;
  // No connection is given up for less silence than this. The first links of a process settle it for UCX.
  Seconds host_timeout{60};
  // The owner has another path to the peers' hosts, and judges by both. So it is told of silence, and TCP
  // connections are kept for as long as the kernel keeps one with bytes in flight.
  bool reports_silence = false;
  // Where sys/class/infiniband and dev/infiniband are looked for.
  std::filesystem::path system_root = "/";
};

struct NetworkEvent {
  enum class Kind {
    control,  // `text` is what the peer gave to notify()
    left,     // it called close(), and all that it sent has arrived
    silent,   // it has not answered for the host timeout, and may yet; this is repeated while it lasts
    lost,     // it died, aborted or cannot be reached; `text` says what was seen
  };
  Kind kind;
  int peer;
  std::string text;
};

class NetworkLinks {
 public:
  static constexpr int kChannels = 4;
  static constexpr size_t kMaxMessageBytes = 128 * kKiB + 32;
  static constexpr size_t kMaxControlBytes = 4 * kKiB;

  // Loads UCX and starts to listen. Throws if there is no UCX, or no device that it can use.
  static std::unique_ptr<NetworkLinks> open(const NetworkOptions& options);

  // Whether UCX_NET_DEVICES and UCX_TLS leave a device open.
  static bool user_allows(const std::string& device, bool rdma);

  NetworkLinks() = default;
  NetworkLinks(const NetworkLinks&) = delete;
  NetworkLinks& operator=(const NetworkLinks&) = delete;
  // Waits for no peer. Without close(), peers find this rank lost.
  virtual ~NetworkLinks() = default;

  // What peers need to reach this rank: binary, about 100 bytes for each device.
  virtual const std::string& address() const = 0;
  // Comes before all that follows. `address_of` is asked once for each peer, on first contact from either
  // side.
  virtual void set_peers(std::function<std::string(int rank)> address_of) = 0;

  // The first request for a peer starts to connect, and from then on its end is reported. Messages can be
  // sent at once. After a peer's end, those that it sent can still be read, and those for it are dropped.
  virtual Link& link(int peer, int channel) = 0;
  // Sends a few words past the links and their flow control.
  virtual void notify(int peer, std::string_view text) = 0;

  // True if anything moved. When idle, it costs one system call for each TCP device that carries messages.
  virtual bool progress() = 0;
  // Sleeps until progress() may have work, or for `limit`.
  virtual void wait(std::chrono::microseconds limit) = 0;
  // The oldest event that progress() has found. A peer ends once, after its control messages.
  virtual std::optional<NetworkEvent> next_event() = 0;

  // True if no message, and no room that a sender may be waiting for, depends on further progress() here.
  virtual bool drained() const = 0;
  // Says goodbye, and waits until each peer has confirmed that it holds every data and control message, or
  // has ended. Returns those that did neither within `limit`. Nothing may be sent afterwards.
  virtual std::vector<int> close(Seconds limit) = 0;
  // For a forked child, which may then only destroy this object. Open sockets would hide its parent's death.
  virtual void forked() = 0;

  // These two are for any thread.
  virtual bool has_rdma() const = 0;
  // On the RDMA device, or else on the IP interfaces. Throws if this UCX cannot use GPU memory.
  virtual std::unique_ptr<GpuLinks> open_gpu_links(std::span<std::byte> region) const = 0;

  // "UCX 1.13.1: tcp on eth0": the devices that carry messages, or before any does, those that could.
  virtual std::string describe() const = 0;
  // What the message buffers take now. It follows the messages in flight, not the number of peers.
  virtual size_t buffer_bytes() const = 0;
};

}  // namespace weft
