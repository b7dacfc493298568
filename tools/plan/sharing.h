// What is left of each link for one group while all its siblings make the same call.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "collectives/schedule/grouping.h"
#include "tools/plan/job.h"
#include "topology/model/tiers.h"

namespace weft::tools {

// A link is divided evenly among the groups whose traffic passes through it.
class Sharing {
 public:
  Sharing(const Job& job, std::span<const Team> groups);

  // Groups with equal keys are placed alike, among like neighbours, so one of them stands for all.
  std::vector<double> key_of(int group) const;
  // Lowers a tier that was rated for this group alone.
  void slow_down(int group, Tier& tier) const;

 private:
  // What a group gets of one host.
  struct Share {
    int groups_on_gpu = 1;
    int groups_on_pcie = 1;
    Tier shared_memory;
    Tier network;
  };
  // The ranks that a group has on one host.
  struct Part {
    int group = 0;
    Placement places;
    int share = 0;  // in shares_
  };

  void share_host(std::span<Part* const> parts, std::map<std::vector<double>, int>& known);
  void share_gpus(std::span<Part* const> parts, std::span<Share> shares) const;
  void share_nics(std::span<Part* const> parts, std::span<Share> shares) const;
  void share_uplinks(const SwitchLevel& level);

  const Job& job_;
  std::span<const Team> groups_;
  Grouping domains_;  // what needs no network
  std::vector<Share> shares_;
  // By group:
  std::vector<std::vector<Part>> parts_;
  std::vector<bool> uses_network_;
  std::vector<std::vector<double>> oversubscription_;  // of the uplinks of each switch level
};

}  // namespace weft::tools
