#include "runtime/comm/split.h"

#include <algorithm>

namespace weft {
namespace {

// All colours exchange their entries in the same all-gathers of the parent.
class SplitBootstrap final : public AllGatherBootstrap {
 public:
  SplitBootstrap(const SetUp& parent, std::vector<int> members)
      : AllGatherBootstrap(
            static_cast<int>(std::ranges::find(members, parent.roster().rank) - members.begin()),
            static_cast<int>(members.size())),
        parent_(parent),
        members_(std::move(members)) {}

 private:
  std::vector<std::string> all_gather(const std::string& entry) override {
    std::vector<std::string> all = parent_.all_gather_texts(entry);
    std::vector<std::string> entries;
    for (const int member : members_) {
      if (all[member].empty()) {
        throw Failure(ErrorCode::peer_lost,
                      parent_.roster()[member].describe() + " gave up on the split; its own error says why",
                      member);
      }
      entries.push_back(std::move(all[member]));
    }
    return entries;
  }

  const SetUp& parent_;
  std::vector<int> members_;
};

}  // namespace

void split_ranks(const SetUp& parent, int color, int key, const std::function<void(Bootstrap&)>& start) {
  const std::vector<std::array<int, 2>> wishes = parent.all_gather(std::array{color, key});
  std::vector<int> members;
  for (int rank = 0; rank < std::ssize(wishes); ++rank) {
    if (wishes[rank][0] == color) members.push_back(rank);
  }
  std::ranges::stable_sort(members, {}, [&](int rank) { return wishes[rank][1]; });

  std::optional<Failure> failure;
  try {
    SplitBootstrap bootstrap(parent, std::move(members));
    if (color >= 0) start(bootstrap);
  } catch (...) {
    failure = current_failure();
  }
  parent.sit_out();  // a colour that spans hosts needs more exchanges than the others
  if (failure) throw AgreedFailure(failure->code(), failure->what(), failure->culprit());
}

}  // namespace weft
