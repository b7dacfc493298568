#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "transport/network/card.h"
#include "transport/network/lane.h"

namespace weft::network {

class Peer;

// This rank's end of the network: what all its peers share.
struct Station {
  // Opens a lane on each of the better IP interfaces, and on one RDMA device.
  explicit Station(const NetworkOptions& options);

  int rank;
  int local_rank;
  Seconds host_timeout;
  bool reports_silence;
  MessagePool pool;
  // These three have the same order.
  std::vector<std::unique_ptr<Lane>> lanes;
  std::vector<Device> devices;
  Card card = Card::without_lanes();

  std::vector<bool> lane_in_use;  // whether it has carried more than hellos
  std::vector<Peer*> unsettled;   // those that need attend()
  std::deque<NetworkEvent> events;

 private:
  bool try_to_open(Device& device);
  void open_rdma(std::vector<Device>& ports);
};

}  // namespace weft::network
