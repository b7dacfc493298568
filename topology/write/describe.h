#pragma once

// Phrases that the text and the picture share. Each leaves out what is unknown.

#include <string>
#include <vector>

#include "topology/model/topology.h"

namespace weft {

// "2 hosts, 16 GPUs, ..."
std::string describe_counts(const Topology& topology);
// "2 x Xeon 8480C, 112 cores"
std::string describe_processors(const Hardware& hardware);
// "H100 SXM, 80 GiB"
std::string describe_gpu(const Gpu& gpu);
// "ConnectX-7, InfiniBand, 400 Gb/s"
std::string describe_nic(const Nic& nic);
// "18 NVLinks, 450 GB/s"
std::string describe_nvlinks(const Gpu& gpu, int count);
// "8 leaves, Quantum-2"
std::string describe_switches(const Fabric& fabric, const std::vector<int>& switches);
std::vector<std::string> switch_names(const Fabric& fabric, const std::vector<int>& switches);
// "leaf", "spine"
std::string level_name(int level);

// A number of cables and their rates.
class Bundle {
 public:
  void add(const Cable& cable);
  int count() const { return count_; }
  // "64 x 400 Gb/s"
  std::string text() const;

 private:
  int count_ = 0;
  double slowest_ = 0;
  double fastest_ = 0;
};

}  // namespace weft
