// This rank's end of the network: what all its peers share.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "transport/network/net_address.h"
#include "transport/network/ucx/nic_worker.h"

namespace weft::network {

class Peer;

struct LocalEndpoint {
  // Opens a NIC on each of the better IP interfaces, and on one RDMA device.
  explicit LocalEndpoint(const NetworkOptions& options);

  int rank;
  int local_rank;
  Seconds host_timeout;
  bool reports_silence;
  MessagePool pool;
  // These three have the same order.
  std::vector<std::unique_ptr<NicWorker>> nics;
  std::vector<Device> devices;
  NetAddress net_address = NetAddress::without_nics();

  std::vector<bool> nic_in_use;  // whether it has carried more than hellos
  std::vector<Peer*> unsettled;  // those that need attend()
  std::deque<NetworkEvent> events;

 private:
  bool try_to_open(Device& device);
  void open_rdma(std::vector<Device>& ports);
};

}  // namespace weft::network
