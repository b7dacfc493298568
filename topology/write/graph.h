#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/model/host_type.h"
#include "topology/model/topology.h"

namespace weft {

// Builds DOT. Nodes are numbered, and all other text is escaped, so a name can never become syntax.
class Graph {
 public:
  enum class Style { cpu, pcie, gpu, nvlink, network, host, fault };

  explicit Graph(std::string_view title);

  // Empty lines are left out, and long ones cut.
  int node(Style style, const std::vector<std::string>& lines);
  // The first node is drawn above the second.
  void edge(Style style, int upper, int lower, std::string_view label = {});
  void invisible_edge(int upper, int lower);
  void same_row(const std::vector<int>& nodes);
  void left_to_right(const std::vector<int>& nodes);
  void begin_frame(std::string_view title);
  void end_frame();

  std::string finish() &&;

 private:
  std::string text_;
  int nodes_ = 0;
  int frames_ = 0;
};

// Returns the nodes of the top row.
std::vector<int> draw_host(Graph& graph, const HostType& type);
// Returns the nodes of the bottom row.
std::vector<int> draw_cluster(Graph& graph, const Topology& topology);

}  // namespace weft
