#include "collectives/schedule/grouping.h"

#include <unordered_map>

namespace weft {
namespace {

int lowest_bit(int value) { return value == 0 ? 1 : value & -value; }

}  // namespace

Grouping Grouping::blocks(int ranks, int size) {
  Grouping result;
  size = std::min(size, ranks);
  result.ranks_ = ranks;
  result.groups_ = (ranks + size - 1) / size;
  result.sizes_ = {ranks - (result.groups_ - 1) * size, size};
  result.subtree_size_ = result.groups_ > 1 ? lowest_bit(size) : 1;
  return result;
}

Grouping Grouping::by_label(std::span<const int> labels) {
  const int ranks = static_cast<int>(labels.size());
  Table table;
  std::vector<int> sizes;
  std::unordered_map<int, int> group_of_label;
  int borders = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const auto [entry, is_new] = group_of_label.try_emplace(labels[rank], static_cast<int>(sizes.size()));
    if (is_new) sizes.push_back(0);
    table.group_of.push_back(entry->second);
    table.local_rank_of.push_back(sizes[entry->second]++);
    if (rank > 0 && labels[rank] != labels[rank - 1]) borders |= rank;
  }
  bool in_blocks = true;
  for (int rank = 0; rank < ranks; ++rank) in_blocks &= table.group_of[rank] == rank / sizes[0];
  if (in_blocks) return blocks(ranks, sizes[0]);

  table.smallest_group = static_cast<int>(std::ranges::min_element(sizes) - sizes.begin());
  table.starts = {0};
  for (const int size : sizes) table.starts.push_back(table.starts.back() + size);
  table.ranks.resize(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    table.ranks[table.starts[table.group_of[rank]] + table.local_rank_of[rank]] = rank;

  Grouping result;
  result.ranks_ = ranks;
  result.groups_ = static_cast<int>(sizes.size());
  result.sizes_ = {std::ranges::min(sizes), std::ranges::max(sizes)};
  result.subtree_size_ = lowest_bit(borders);
  result.contiguous_ = std::ranges::is_sorted(table.group_of);
  result.table_ = std::make_shared<const Table>(std::move(table));
  return result;
}

Grouping Grouping::hosts(const Tiers& tiers) { return below(tiers, LinkKind::nvlink_multi_host); }

Grouping Grouping::nvlink_domains(const Tiers& tiers) { return below(tiers, LinkKind::infiniband); }

Grouping Grouping::below(const Tiers& tiers, LinkKind outside) {
  int top = -1;
  while (top + 1 < tiers.size() && tiers[top + 1].link < outside) ++top;
  if (top < 0) return blocks(tiers.ranks(), 1);

  const Tier& tier = tiers[top];
  const int last_size = tiers.group(top, tier.groups - 1).size();
  if (tier.contiguous && (tier.groups - 1) * tier.ranks.max + last_size == tiers.ranks())
    return blocks(tiers.ranks(), tier.ranks.max);
  std::vector<int> labels(tiers.ranks());
  for (int rank = 0; rank < tiers.ranks(); ++rank) labels[rank] = tiers.group_of(top, rank);
  return by_label(labels);
}

}  // namespace weft
