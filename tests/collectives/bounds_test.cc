// No prediction may beat the links. The bounds come from the hardware's inventory, not from the tiers' rates
// that the cost model uses.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <array>
#include <limits>
#include <map>
#include <random>
#include <set>

#include "tests/collectives/jobs.h"
#include "topology/catalogue/presets.h"

namespace weft {
namespace {

// Ranks, and the total rate of the links between them and all others, in each direction.
struct Cut {
  std::set<int> ranks;
  double gbyte_per_s = 0;
};

// What must enter the cut or leave it, whichever is more.
double bytes_across(const Cut& cut, const Collective& call, int ranks) {
  const auto inside = static_cast<double>(cut.ranks.size());
  const double outside = ranks - inside;
  const auto bytes = static_cast<double>(call.bytes());
  switch (call.kind) {
    case CollectiveKind::all_gather:
    case CollectiveKind::reduce_scatter: return bytes * std::max(inside, outside);
    case CollectiveKind::gather:
    case CollectiveKind::scatter: return bytes * (cut.ranks.contains(call.root) ? outside : inside);
    case CollectiveKind::all_to_all: return bytes * inside * outside;
    default: return bytes;
  }
}

// Around each rank, and each group of each tier.
class Cuts {
 public:
  Cuts(const Topology& topology, MemoryKind memory, const Placement& placement)
      : topology_(topology), placement_(placement), tiers_(topology, memory, placement) {
    for (int rank = 0; rank < ranks(); ++rank) add_cut({rank});
    for (int tier = 0; tier + 1 < tiers_.size(); ++tier) {
      for (int group = 0; group < tiers_[tier].groups; ++group) {
        const Team& team = tiers_.group(tier, group);
        std::set<int> members;
        for (int index = 0; index < team.size(); ++index) members.insert(team[index]);
        add_cut(std::move(members));
      }
    }
  }

  const Tiers& tiers() const { return tiers_; }
  int ranks() const { return tiers_.ranks(); }

  double bound_us(const Collective& call) const {
    double bound = 0;
    for (const Cut& cut : cuts_)
      bound = std::max(bound, bytes_across(cut, call, ranks()) / cut.gbyte_per_s / 1e3);
    return bound;
  }

 private:
  void add_cut(std::set<int> members) {
    Cut cut{std::move(members)};
    std::map<int, std::set<int>> gpus_by_host;
    for (const int rank : cut.ranks) {
      cut.gbyte_per_s += local_rate(rank, cut);
      gpus_by_host[placement_[rank].host].insert(placement_[rank].gpu.value());
    }
    double network = 0;
    for (const auto& [host, gpus] : gpus_by_host) network += nic_rate(host, gpus);
    for (const SwitchLevel& level : topology_.switch_levels())
      network = std::min(network, uplink_rate(level, cut));
    if (tiers_.hosts() > 1) cut.gbyte_per_s += network;
    cuts_.push_back(std::move(cut));
  }

  // Of a rank's links that can reach a rank outside the cut without the network.
  double local_rate(int rank, const Cut& cut) const {
    const int host = placement_[rank].host;
    const int gpu = placement_[rank].gpu.value();
    const std::optional<int> domain = topology_.nvlink_domain_of(host, gpu);
    bool by_nvlink = false;
    bool in_host = false;
    for (int other = 0; other < ranks(); ++other) {
      if (cut.ranks.contains(other)) continue;
      const RankPlace& place = placement_[other];
      by_nvlink |= domain && domain == topology_.nvlink_domain_of(place.host, place.gpu.value());
      in_host |= place.host == host;
    }
    // No inventory gives the rate at which a core copies.
    if (tiers_.memory() == MemoryKind::host) return in_host ? tiers_[0].gbyte_per_s : 0;
    const Hardware& hardware = topology_.hardware(host);
    if (!by_nvlink) return in_host ? hardware.pcie_gbyte_per_s(gpu).value() : 0;
    int links = hardware.switch_nvlinks(gpu);
    for (int peer = 0; peer < hardware.gpu_count(); ++peer) links += hardware.direct_nvlinks(gpu, peer);
    return links * hardware.known_gpus()[gpu].nvlink_gbyte_per_s.value();
  }

  // A rank drives its GPU's NIC or, for host memory, those that are dealt to it.
  double nic_rate(int host, const std::set<int>& gpus) const {
    const std::span<const Nic> nics = topology_.hardware(host).known_nics();
    std::set<std::optional<int>> beside;
    for (const int gpu : gpus) beside.insert(topology_.type(host).nic_of_gpu[gpu]);
    const size_t dealt =
        std::max<size_t>(nics.size() / std::ranges::count(placement_, host, &RankPlace::host), 1);
    const size_t used =
        tiers_.memory() == MemoryKind::gpu ? beside.size() : std::min(gpus.size() * dealt, nics.size());
    return static_cast<double>(used) * nics.front().gbit_per_s().value() / 8;
  }

  // Of the switches above the cut. They set no limit if another rank hangs under one of them too.
  double uplink_rate(const SwitchLevel& level, const Cut& cut) const {
    std::array<std::set<int>, 2> pods;  // outside and inside
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const Uplink& uplink : topology_.uplinks(placement_[rank].host))
        pods[cut.ranks.contains(rank)].insert(level.pod_of_switch[uplink.attachment.network_switch]);
    }
    double gbit_per_s = 0;
    for (const int pod : pods[1]) {
      if (pods[0].contains(pod)) return std::numeric_limits<double>::infinity();
      gbit_per_s += level.pods[pod].up_gbit_per_s.value();
    }
    return gbit_per_s / 8;
  }

  const Topology& topology_;
  const Placement& placement_;
  Tiers tiers_;
  std::vector<Cut> cuts_;
};

// Keeps each candidate's worst case, so that a failure is a short list.
class Violations {
 public:
  void check(const std::string& shape, const Cuts& cuts) {
    const bool on_gpus = cuts.tiers().memory() == MemoryKind::gpu;
    const int combinations = on_gpus ? 8 : 2;
    std::vector<Planner> planners;
    planners.reserve(combinations);
    for (int flags = 0; flags < combinations; ++flags) {
      planners.emplace_back(cuts.tiers(), PlannerOptions{.reproducible = (flags & 1) != 0,
                                                         .nccl = (flags & 2) != 0,
                                                         .gpu_direct = true,
                                                         .peer_access = (flags & 4) == 0});
    }
    for (const CollectiveKind kind : all_kinds()) {
      for (const size_t bytes : {4 * kKiB, 300 * kKiB, 9 * kMiB, kGiB, 16 * kGiB}) {
        Collective call = call_of(kind, bytes, cuts.ranks());
        for (const int root :
             has_root(kind) ? std::set{0, cuts.ranks() / 2, cuts.ranks() - 1} : std::set{0}) {
          call.root = root;
          const double bound_us = cuts.bound_us(call);
          for (const Planner& planner : planners) check(shape, planner, call, bound_us);
        }
      }
    }
  }

  void expect_none() const {
    for (const auto& [candidate, worst] : worst_) ADD_FAILURE() << candidate.second << ": " << worst.second;
  }

 private:
  void check(const std::string& shape, const Planner& planner, const Collective& call, double bound_us) {
    const JobModel& job = planner.job();
    for (const Plan& plan : planner.candidates(call)) {
      if (plan.predicted_us >= bound_us) continue;
      auto& [factor, text] = worst_[{call.kind, plan.name}];
      if (bound_us / plan.predicted_us <= factor) continue;
      factor = bound_us / plan.predicted_us;
      text = fmt::format("{:.1f} us, but the links need {:.1f}, for {} in {} memory on {}{}{}",
                         plan.predicted_us, bound_us, describe(call),
                         job.memory == MemoryKind::gpu ? "GPU" : "host", shape,
                         job.options.reproducible ? ", reproducible" : "",
                         job.options.peer_access ? "" : ", without peer access");
    }
  }

  std::map<std::pair<CollectiveKind, std::string_view>, std::pair<double, std::string>> worst_;
};

// A rank a GPU, on these hosts.
Placement placement_on(const std::vector<int>& host_of_rank) {
  Placement placement;
  std::map<int, int> taken;
  for (const int host : host_of_rank) placement.push_back({host, taken[host]++});
  return placement;
}

// With NICs so slow that the processors never hide them.
Topology with_slow_nics(const Topology& topology) {
  const auto hardware = std::make_shared<Hardware>(topology.hardware(0));
  for (Nic& nic : *hardware->nics) nic.ports.front().gbit_per_s = 1;
  Inventory inventory = topology.inventory();
  for (Host& host : inventory.hosts) host.hardware = hardware;
  return Topology(std::move(inventory));
}

Topology with_thin_uplinks(const Topology& topology) {
  Inventory inventory = topology.inventory();
  for (Cable& cable : inventory.fabric.value().cables) {
    constexpr auto kSwitch = Cable::End::Kind::network_switch;
    if (cable.a.kind == kSwitch && cable.b.kind == kSwitch) cable.gbit_per_s = cable.gbit_per_s.value() / 16;
  }
  return Topology(std::move(inventory));
}

class Bounds : public ::testing::Test {
 protected:
  void check(const char* preset, const std::vector<int>& host_of_rank) {
    const Topology built = make_preset(preset, {.hosts = std::ranges::max(host_of_rank) + 1});
    const Placement placement = placement_on(host_of_rank);
    for (const auto& [topology, how] : {std::pair{built, "as built"},
                                        {with_slow_nics(built), "at 1 Gbit/s"},
                                        {with_thin_uplinks(built), "oversubscribed"}}) {
      const std::string shape = fmt::format("{} {}, hosts {}", preset, how, fmt::join(host_of_rank, " "));
      for (const MemoryKind memory : {MemoryKind::host, MemoryKind::gpu})
        violations_.check(shape, Cuts(topology, memory, placement));
    }
  }
  void TearDown() override { violations_.expect_none(); }

 private:
  Violations violations_;
};

// NVL72 racks with this many ranks each.
std::vector<int> in_racks(const std::vector<int>& sizes) {
  std::vector<int> hosts;
  for (int rack = 0; rack < std::ssize(sizes); ++rack) {
    for (int rank = 0; rank < sizes[rack]; ++rank) hosts.push_back(rack * 18 + rank / 4);
  }
  return hosts;
}

TEST_F(Bounds, HoldOnFullAndShortRacks) {
  for (const std::vector<int>& racks : std::vector<std::vector<int>>{{5},
                                                                     {68},
                                                                     {72},
                                                                     {72, 1},
                                                                     {1, 72},
                                                                     {72, 4},
                                                                     {72, 9},
                                                                     {72, 68},
                                                                     {72, 72},
                                                                     {64, 64},
                                                                     {72, 2, 72},
                                                                     {8, 8, 8}})
    check("gb200-nvl72", in_racks(racks));
  check("gb300-nvl72", in_racks({72, 1}));
  check("gb200-nvl72", round_robin(20, 20));
  check("gb200-nvl72", round_robin(50, 19));
}

TEST_F(Bounds, HoldOnEvenAndRaggedHosts) {
  for (const char* preset : {"dgx-1", "dgx-a100", "dgx-h100", "dgx-b200", "l40s-pcie"}) {
    for (const std::vector<int>& sizes : std::vector<std::vector<int>>{
             {2}, {8}, {1, 1}, {8, 8}, {8, 1}, {1, 8}, {8, 5}, {8, 2, 8}, {2, 2, 2}, {8, 8, 8, 8, 4}})
      check(preset, in_order(sizes));
  }
  check("dgx-h100", in_order(std::vector(40, 8)));
  check("dgx-h100", in_order(std::vector(33, 2)));
  check("gh200", round_robin(5, 5));
}

TEST_F(Bounds, HoldUnderRoundRobinPlacement) {
  for (const char* preset : {"dgx-1", "dgx-h100"}) {
    for (const auto& [ranks, hosts] : {std::pair{16, 2}, {8, 4}, {24, 3}, {31, 16}, {7, 3}, {3, 2}})
      check(preset, round_robin(ranks, hosts));
    check(preset, {0, 1, 0, 2});
  }
}

TEST_F(Bounds, HoldOnRandomShapes) {
  std::mt19937 random(1);
  for (int shape = 0; shape < 300; ++shape) {
    std::vector<int> sizes(2 + random() % 5);
    for (int& size : sizes) size = 1 + static_cast<int>(random() % 8);
    std::vector<int> hosts = in_order(sizes);
    if (shape % 3 == 0) std::ranges::shuffle(hosts, random);
    check(shape % 2 == 0 ? "dgx-h100" : "dgx-1", hosts);
  }
}

TEST(ALoneRank, SlowsTheRackBesideItToAboutItsNicsRate) {
  const Planner planner(preset_tiers("gb200-nvl72", 73), {.nccl = true});
  const double nic_us = transfer_time_us(kGiB, 50);
  const double time_us = planner.choose(call_of(CollectiveKind::all_reduce, kGiB, 73)).predicted_us;
  EXPECT_GT(time_us, nic_us);
  EXPECT_LT(time_us, 1.25 * nic_us);
}

}  // namespace
}  // namespace weft
