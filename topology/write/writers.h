#pragma once

#include <string>

#include "topology/model/topology.h"

namespace weft {

// The summary, each kind of host as a tree and a matrix, the NVLink domains and the network.
std::string to_text(const Topology& topology);

// A picture with like things folded.
std::string to_dot(const Topology& topology);
// Runs Graphviz's dot.
std::string to_svg(const Topology& topology);

// Slurm's topology.conf. `automatic` writes blocks where there are any, or NVLink spans hosts. Throws
// ErrorCode::invalid_argument if what it needs is unknown.
enum class SlurmPlugin { automatic, tree, block };
std::string to_slurm(const Topology& topology, SlurmPlugin plugin = SlurmPlugin::automatic);

}  // namespace weft
