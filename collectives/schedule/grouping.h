// Ranks divided among hosts, NVLink domains or blocks. Groups are numbered by their lowest ranks, and a
// local rank is a rank's position among its group's ranks. Copying never allocates.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "topology/model/tiers.h"

namespace weft {

class Grouping {
 public:
  Grouping() = default;
  // Runs of `size` consecutive ranks; the last may be short.
  static Grouping blocks(int ranks, int size);
  // Ranks with equal labels share a group.
  static Grouping by_label(std::span<const int> labels);
  static Grouping hosts(const Tiers& tiers);
  // What needs no network: NVLink domains where they span hosts, else hosts.
  static Grouping nvlink_domains(const Tiers& tiers);

  int ranks() const { return ranks_; }
  int groups() const { return groups_; }
  Extent sizes() const { return sizes_; }
  int smallest_group() const { return table_ ? table_->smallest_group : groups_ - 1; }
  int size(int group) const {
    return table_ ? table_->starts[group + 1] - table_->starts[group]
                  : std::min(sizes_.max, ranks_ - group * sizes_.max);
  }
  int group_of(int rank) const { return table_ ? table_->group_of[rank] : rank / sizes_.max; }
  int local_rank_of(int rank) const { return table_ ? table_->local_rank_of[rank] : rank % sizes_.max; }
  int rank_at(int group, int local_rank) const {
    return table_ ? table_->ranks[table_->starts[group] + local_rank] : group * sizes_.max + local_rank;
  }

  // Whether each group is a run of consecutive ranks.
  bool is_contiguous() const { return contiguous_; }
  // The size of the largest subtrees of the contract's tree that no border between groups cuts: 8 for groups
  // of 72. It is 1 if there is no border.
  int subtree_size() const { return subtree_size_; }

 private:
  struct Table {
    std::vector<int> group_of;
    std::vector<int> local_rank_of;
    std::vector<int> starts;  // of each group in `ranks`, and the end
    std::vector<int> ranks;
    int smallest_group = 0;
  };

  static Grouping below(const Tiers& tiers, LinkKind outside);

  int ranks_ = 1;
  int groups_ = 1;
  Extent sizes_{1, 1};
  int subtree_size_ = 1;
  bool contiguous_ = true;
  std::shared_ptr<const Table> table_;  // null for blocks
};

}  // namespace weft
