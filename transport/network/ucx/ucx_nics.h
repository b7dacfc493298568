// The devices that UCX drives for an endpoint, without UCX's headers.
#pragma once

#include <poll.h>

#include "transport/network/messages/message_pool.h"
#include "transport/network/messages/path.h"
#include "transport/network/routes/devices.h"

namespace weft::network {

// It is `greeting` until it has the other side's worker, and `up` once a message has come.
class UcxPath : public Path {
 public:
  explicit UcxPath(uint64_t path_id) : id(path_id) {}

  virtual std::string worker_address() const = 0;
  virtual void connect(const std::string& worker) = 0;

  const uint64_t id;
};

class UcxNics {
 public:
  // Opens the rank's own ports. One that fails gets its fault, and the ports are dealt again. Null if none
  // is left. The arguments must outlast it.
  static std::unique_ptr<UcxNics> open(const NetworkOptions& options, std::vector<UcxPort>& ports,
                                       MessagePool& pool);

  UcxNics() = default;
  UcxNics(const UcxNics&) = delete;
  UcxNics& operator=(const UcxNics&) = delete;
  virtual ~UcxNics() = default;

  // Opens the port if need be, and throws if it cannot.
  virtual std::unique_ptr<UcxPath> make_path(int port, uint64_t id, PathOwner& owner) = 0;

  virtual bool progress() = 0;
  // False if there is work already. Otherwise it adds descriptors that become readable when there is.
  virtual bool arm(std::vector<pollfd>& watched) = 0;
  // Short where a device has no such descriptor.
  virtual std::chrono::microseconds longest_nap() const = 0;

  // For any thread. Throws if this UCX cannot use GPU memory.
  virtual std::unique_ptr<GpuLinks> open_gpu_links(int rank, std::span<std::byte> region) const = 0;
};

}  // namespace weft::network
