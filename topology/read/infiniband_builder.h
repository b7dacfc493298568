#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "topology/model/inventory.h"

namespace weft {

// Of one lane, in Gb/s, for "NDR" and the like.
std::optional<double> infiniband_lane_rate(std::string_view speed);

// Makes an Inventory from the nodes and cables of a subnet, whether swept live or read from a file.
class InfinibandBuilder {
 public:
  struct Node {
    bool is_switch = false;
    uint64_t guid = 0;
    std::string description;
    int device_id = 0;
    std::string fallback_name;  // where there is no description
  };

  // A node can be named before it is described. Returns its number.
  int node(std::string_view id);
  Node& operator[](int number) { return nodes_[number]; }

  // Each cable may be given from both ends. Throws ErrorCode::invalid_argument if a port already leads
  // elsewhere.
  void connect(int a, int a_port, int b, int b_port, std::optional<int> lanes,
               std::optional<double> lane_gbit_per_s);

  Inventory finish() &&;

 private:
  using NodePort = std::pair<int, int>;

  std::unordered_map<std::string, int> numbers_;
  std::vector<Node> nodes_;
  std::vector<Cable> cables_;  // their ends hold node numbers until finish()
  std::map<NodePort, size_t> cable_at_;
};

}  // namespace weft
