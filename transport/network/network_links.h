// One rank's links to the ranks on other hosts. Things move only in progress(). One thread at a time may use
// it and its links, and only close() and wait() block.
//
// Before its owner turns to other work, it calls progress() until drained(). From then on some thread calls
// progress() every few tens of milliseconds, so that peers can connect and leave, and what a broken route has
// lost is sent again. Before the process exits it calls close(), since a kernel drops what a dead process has
// not yet got across.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/traffic.h"
#include "support/units.h"
#include "transport/network/gpu_links.h"
#include "transport/network/network_link.h"
#include "transport/network/network_options.h"

namespace weft {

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

// Since the endpoint was opened, for all the links that share it.
struct NetworkCounters {
  // Bytes of large messages' bodies, by whether they went through a buffer of Weft's.
  uint64_t sent_in_place = 0;
  uint64_t sent_buffered = 0;
  uint64_t received_in_place = 0;
  uint64_t received_buffered = 0;
  // Messages.
  uint64_t resent = 0;
  uint64_t damaged = 0;
  // Bytes of data, by device: "tcp on eth0", "rdma on mlx5_0:1".
  std::map<std::string, uint64_t> sent_by;
};

class NetworkLinks {
 public:
  static constexpr int kChannels = 4;
  static constexpr size_t kMaxMessageBytes = 512 * kKiB + NetworkLink::kLabelBytes;
  static constexpr size_t kMaxControlBytes = 4 * kKiB;

  // Starts to listen. Throws if no device can be used.
  static std::unique_ptr<NetworkLinks> open(const NetworkOptions& options);

  // Whether UCX_NET_DEVICES and UCX_TLS leave a device open.
  static bool user_allows(const std::string& device, bool rdma);

  NetworkLinks() = default;
  NetworkLinks(const NetworkLinks&) = delete;
  NetworkLinks& operator=(const NetworkLinks&) = delete;
  // Waits for no peer. Without close(), peers find this rank lost. A forked child may only destroy it.
  virtual ~NetworkLinks() = default;

  // What peers need to reach this rank. Those of a host's ranks differ in a few bytes.
  virtual const std::string& address() const = 0;
  // Comes before all that follows. Only those who know `secret` can connect. `address_of` is asked once for
  // each peer, when this rank is the first of the two to seek contact.
  virtual void set_peers(std::string_view secret, std::function<std::string(int rank)> address_of) = 0;

  // The first request for a peer starts to connect, and from then on its end is reported. Messages can be
  // sent at once. After a peer's end, those that it sent can still be read, and those for it are dropped.
  virtual NetworkLink& link(int peer, int channel) = 0;
  // Sends a few words past the links and their flow control.
  virtual void notify(int peer, std::string_view text) = 0;
  // The two may be the same, or empty.
  virtual std::unique_ptr<UserBuffers> lend(std::span<const std::byte> in, std::span<std::byte> out) = 0;

  // True if anything moved. When idle, it costs one system call, and over RDMA mostly none.
  virtual bool progress() = 0;
  // Sleeps until progress() may have work, or for `limit`.
  virtual void wait(std::chrono::microseconds limit) = 0;
  // The oldest event that progress() has found. A peer ends once, after its control messages.
  virtual std::optional<NetworkEvent> next_event() = 0;
  struct Reach {
    bool has_ended = false;
    std::string trouble;  // how it ended or, while no route works, what has been tried
  };
  // Of a peer that has a link. It leaves the events alone.
  virtual Reach reach(int peer) = 0;

  // True if no message, and no room that a sender may be waiting for, depends on further progress() here.
  virtual bool drained() = 0;
  // Says goodbye, and waits until each peer has confirmed that it holds every data and control message, or
  // has ended. Returns those that did neither within `limit`. Nothing may be sent afterwards.
  virtual std::vector<int> close(Seconds limit) = 0;

  // The rest is for any thread.

  virtual bool has_rdma() const = 0;
  // On the devices that UCX drives. Throws if there is none, or if this UCX cannot use GPU memory.
  virtual std::unique_ptr<GpuLinks> open_gpu_links(std::span<std::byte> region) const = 0;

  // "tcp on eth0, tcp on eth1": the devices that the next messages to `peer` would leave by.
  virtual std::string describe(int peer) const = 0;
  virtual NetworkCounters counters() const = 0;
  // That of all the links that share the endpoint. It has flows only once a second, for whoever asks first.
  virtual NetworkTraffic take_traffic() = 0;
  // What the message buffers take now. It follows the messages in flight, not the number of peers.
  virtual size_t buffer_bytes() const = 0;
};

}  // namespace weft
