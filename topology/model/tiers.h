#pragma once

// A job's view of a Topology, for the planner.
//
// Tiers nest, innermost first. A tier's groups partition the ranks, and each group is made of members: groups
// of the tier below, or single ranks in the first tier. A tier that would join nothing is left out, so a job
// of one rank has no tiers, and the last tier has one group. Two NVL72 racks, a rank a GPU:
//
//   link               groups  members  ranks
//   nvlink_switch      36      4        4
//   nvlink_multi_host  2       18       72
//   infiniband         1       2        144

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "topology/model/placement.h"
#include "topology/model/team.h"

namespace weft {

struct HostLoad;

enum class LinkKind {
  shared_memory,
  same_gpu,
  nvlink_mesh,  // direct links between GPUs
  nvlink_switch,
  pcie,
  nvlink_multi_host,
  infiniband,
  roce,
  ethernet,  // TCP; also a network of which nothing is known
};

std::string_view to_string(LinkKind link);
constexpr bool is_scale_out(LinkKind link) { return link >= LinkKind::infiniband; }
constexpr bool crosses_hosts(LinkKind link) { return link >= LinkKind::nvlink_multi_host; }

struct Extent {
  int min = 0;
  int max = 0;
  bool is_even() const { return min == max; }
  bool operator==(const Extent&) const = default;
};

// Where groups differ, each figure is that of the worst.
struct Tier {
  LinkKind link = LinkKind::shared_memory;
  int groups = 0;
  Extent members;
  Extent ranks;
  // Whether each group, member by member, is a run of consecutive ranks; not so under round-robin placement.
  bool contiguous = true;

  // What the hardware lets a rank send over this tier while all its ranks do, before oversubscription and
  // with no allowance for protocols. Ranks that share a GPU or NIC share its rate.
  double gbyte_per_s = 0;
  // The sources did not give that rate, so it is a typical one.
  bool rate_is_assumed = false;
  // False where some pair in a group has no link of its own, as in a cube mesh.
  bool all_pairs = true;

  // Scale-out tiers only:
  int switch_level = 0;        // 1 if traffic turns at the leaves; 0 if the switches are unknown
  int nics_per_host = 0;       // those that the ranks drive; at least 1
  double nic_gbyte_per_s = 0;  // of the slowest
  // The job's NIC capacity under one member's switches over their uplinks' capacity; at least 1.
  double oversubscription = 1;
  bool gpu_direct = false;  // the NICs are not known to lack it
};

// Building takes time in proportion to the ranks. Nothing after that depends on the job's size, except to
// copy out the ranks of rail().
class Tiers {
 public:
  // Throws ErrorCode::invalid_argument if the placement names a host or GPU that the topology lacks. With
  // MemoryKind::gpu, a rank with no GPU given is taken to have one to itself.
  Tiers(const Topology& topology, MemoryKind memory, const Placement& placement);

  MemoryKind memory() const { return memory_; }
  int ranks() const { return ranks_; }
  int hosts() const { return hosts_; }
  Extent ranks_per_host() const { return ranks_per_host_; }
  // The GPUs' own memory rate and compute capability: the lowest in the job, where known.
  std::optional<double> gpu_memory_gbyte_per_s() const { return gpu_memory_gbyte_per_s_; }
  std::optional<int> compute_capability() const { return compute_capability_; }

  int size() const { return static_cast<int>(tiers_.size()); }
  const Tier& operator[](int tier) const { return tiers_[tier]; }
  Tier& operator[](int tier) { return tiers_[tier]; }
  auto begin() const { return tiers_.begin(); }
  auto end() const { return tiers_.end(); }

  // Groups are numbered by their lowest ranks.
  int group_of(int tier, int rank) const { return partitions_[tier].group_of[rank]; }
  // A group's ranks, member by member.
  const Team& group(int tier, int group) const { return partitions_[tier].teams[group]; }
  // A group's members, as numbers of groups in the tier below, or as ranks in the first tier.
  std::span<const int> members(int tier, int group) const { return partitions_[tier].members[group]; }
  // The ranks that have the same place as this one in each member of its group. A member too small to have
  // that place is left out.
  Team rail(int tier, int rank) const;

 private:
  struct Partition {
    std::vector<int> group_of;
    std::vector<std::vector<int>> members;
    std::vector<Team> teams;
  };

  // Joins the members in which ranks have the same key. Returns the new tier, or null if nothing was joined.
  Tier* add_tier(const std::vector<int64_t>& keys);
  void add_gpu_tiers(const Topology& topology, const Placement& placement,
                     const std::vector<HostLoad>& loads);
  void add_network_tiers(const Topology& topology, const Placement& placement,
                         const std::vector<HostLoad>& loads);

  MemoryKind memory_;
  int ranks_;
  int hosts_ = 0;
  Extent ranks_per_host_;
  std::optional<double> gpu_memory_gbyte_per_s_;
  std::optional<int> compute_capability_;
  std::vector<Tier> tiers_;
  std::vector<Partition> partitions_;
};

}  // namespace weft
