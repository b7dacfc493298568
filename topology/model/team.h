#pragma once

#include <memory>
#include <optional>
#include <vector>

namespace weft {

// Ranks in an order. Evenly spaced ones take no storage, and copying a team never allocates.
class Team {
 public:
  Team() = default;
  Team(int start, int stride, int size)
      : start_(size > 0 ? start : 0), stride_(size > 1 ? stride : 1), size_(size) {}
  // The ranks must be distinct.
  explicit Team(std::vector<int> ranks);
  static Team all(int size) { return {0, 1, size}; }

  int size() const { return size_; }
  int operator[](int index) const { return list_ ? list_->ranks[index] : start_ + index * stride_; }
  std::optional<int> index_of(int rank) const;
  bool contains(int rank) const { return index_of(rank).has_value(); }
  std::vector<int> ranks() const;

  // Whether the ranks are r, r + 1, r + 2 and so on.
  bool is_contiguous() const { return !list_ && stride_ == 1; }
  bool operator==(const Team& other) const;

 private:
  struct List {
    std::vector<int> ranks;
    std::vector<int> indices_by_rank;  // for index_of's binary search
  };

  int start_ = 0;
  int stride_ = 1;
  int size_ = 0;
  std::shared_ptr<const List> list_;
};

}  // namespace weft
