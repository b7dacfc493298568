#include "topology/model/team.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace weft {

Team::Team(std::vector<int> ranks) : size_(static_cast<int>(ranks.size())) {
  if (size_ > 0) start_ = ranks[0];
  if (size_ > 1) stride_ = ranks[1] - ranks[0];
  const auto uneven = [&](int a, int b) { return b - a != stride_; };
  if (stride_ != 0 && std::adjacent_find(ranks.begin(), ranks.end(), uneven) == ranks.end()) return;

  std::vector<int> indices(ranks.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::sort(indices.begin(), indices.end(), [&](int a, int b) { return ranks[a] < ranks[b]; });
  const auto twice =
      std::adjacent_find(indices.begin(), indices.end(), [&](int a, int b) { return ranks[a] == ranks[b]; });
  if (twice != indices.end())
    fail(ErrorCode::invalid_argument, "rank {} is in the team twice", ranks[*twice]);
  list_ = std::make_shared<const List>(List{std::move(ranks), std::move(indices)});
}

std::optional<int> Team::index_of(int rank) const {
  if (list_) {
    const std::vector<int>& indices = list_->indices_by_rank;
    const auto found = std::partition_point(indices.begin(), indices.end(),
                                            [&](int index) { return list_->ranks[index] < rank; });
    if (found == indices.end() || list_->ranks[*found] != rank) return std::nullopt;
    return *found;
  }
  const int index = (rank - start_) / stride_;
  if (index < 0 || index >= size_ || (*this)[index] != rank) return std::nullopt;
  return index;
}

std::vector<int> Team::ranks() const {
  std::vector<int> result(size_);
  for (int index = 0; index < size_; ++index) result[index] = (*this)[index];
  return result;
}

bool Team::operator==(const Team& other) const {
  if (list_ && other.list_) return list_->ranks == other.list_->ranks;
  return !list_ && !other.list_ && start_ == other.start_ && stride_ == other.stride_ && size_ == other.size_;
}

}  // namespace weft
