#pragma once

// The parts of the picture of a topology.

#include <string>
#include <vector>

#include "topology/check/warnings.h"
#include "topology/model/topology.h"
#include "topology/write/graph.h"

namespace weft {

// A topology's warnings, by the parts that they are about.
class Marks {
 public:
  using Warnings = std::vector<const Warning*>;

  explicit Marks(const Topology& topology);
  Marks(const Marks&) = delete;
  Marks& operator=(const Marks&) = delete;

  size_t count() const { return all_.size(); }
  // Without that of a short rack, which is no fault of the trays that are there.
  const Warnings& of_host(int host) const { return of_host_[host]; }
  const Warnings& of_switch(int index) const { return of_switch_[index]; }
  const std::vector<Warning>& inside(int type) const { return inside_[type]; }

  // For a box that stands for all of these: "port-down: node[03,07]".
  std::vector<std::string> lines_of_hosts(const std::vector<int>& hosts) const;
  std::vector<std::string> lines_of_switches(const std::vector<int>& switches) const;
  bool is_short(const std::string& rack) const;

 private:
  const Topology& topology_;
  std::vector<Warning> all_;
  std::vector<Warnings> of_host_;
  std::vector<Warnings> of_switch_;
  std::vector<std::vector<Warning>> inside_;
  std::vector<std::string> short_racks_;
};

// The start of a list of names, for a box that gives their number already.
std::string first_names(std::vector<std::string> names);

// Returns the nodes of the top row.
std::vector<int> draw_host(Graph& graph, const HostType& type, const std::vector<Warning>& warnings);
// Draws the switches and hosts, and returns each host's node.
std::vector<int> draw_cluster(Graph& graph, const Topology& topology, const Marks& marks);
// Draws NVLink racks and Slurm's blocks below their hosts, and returns their nodes.
std::vector<int> draw_racks(Graph& graph, const Topology& topology, const Marks& marks,
                            const std::vector<int>& node_of_host);

}  // namespace weft
