#include "runtime/bootstrap/set_up.h"

#include <algorithm>

#include "support/headroom.h"

namespace weft {
namespace {

// Its messages travel in the whole job's exchanges, beside those of the other domains.
class MultiHostDomain final : public Domain {
 public:
  MultiHostDomain(const SetUp& job, std::vector<RankIdentity> ranks, int local_rank)
      : Domain(std::move(ranks), local_rank), job_(job) {}

  bool spans_hosts() const override { return true; }

 private:
  std::vector<Message> all_gather(Message mine) const override {
    std::vector<std::string> texts = job_.all_gather_texts(std::move(mine.bytes));
    std::vector<Message> all(size());
    for (int peer = 0; peer < size(); ++peer) all[peer].bytes = std::move(texts[(*this)[peer].rank]);
    return all;
  }

  const SetUp& job_;
};

}  // namespace

void SetUp::together(const std::function<void()>& step) const {
  roster_.is_one_host() ? step() : share_outcome(step);
}

void SetUp::in_each(const Grouping& domains, const std::function<void(const Domain&)>& step) const {
  if (domains.groups() == roster_.hosts.groups()) return together([&] { step(host_domain_); });
  const int mine = domains.group_of(roster_.rank);
  std::vector<RankIdentity> members(domains.size(mine));
  for (int peer = 0; peer < std::ssize(members); ++peer) members[peer] = roster_[domains.rank_at(mine, peer)];
  together([&] {
    try {
      domains.size(mine) == host_domain_.size()
          ? step(host_domain_)
          : step(MultiHostDomain(*this, std::move(members), domains.local_rank_of(roster_.rank)));
    } catch (const AgreedFailure&) {
      sit_out();
      throw;
    }
    sit_out();
  });
}

void SetUp::sit_out() const {
  while (!std::ranges::all_of(all_gather_texts({}), &std::string::empty)) {
  }
}

void SetUp::check_descriptors() const {
  share_outcome([&] {
    try {
      require_descriptors(HostDomain::descriptors_for(host_domain_.size()), "to meet the ranks on this host");
    } catch (const Failure& lack) {
      const Failure failure = located(lack, roster_[roster_.rank]);
      throw AgreedFailure(failure.code(), failure.what(), failure.culprit());
    }
  });
}

void SetUp::share_outcome(const std::function<void()>& step) const {
  int32_t first_failed = roster_.size();
  std::string report;
  try {
    step();
  } catch (const AgreedFailure& failure) {
    first_failed = failure.culprit() == kNoCulprit ? roster_.rank : failure.culprit();
    report = static_cast<char>(failure.code()) + std::string(failure.what());
  }
  auto* const word = reinterpret_cast<std::byte*>(&first_failed);
  run_({{.count = 1, .kind = CollectiveKind::all_reduce, .type = DataType::int32, .op = ReduceOp::min},
        word,
        word});
  if (first_failed == roster_.size()) return;
  report = broadcast(std::move(report), first_failed);
  throw AgreedFailure(static_cast<ErrorCode>(report.at(0)), report.substr(1), first_failed);
}

std::vector<std::string> SetUp::all_gather_texts(std::string mine) const {
  const std::vector<size_t> lengths = all_gather(mine.size());
  mine.resize(std::ranges::max(lengths));
  std::string all(mine.size() * roster_.size(), '\0');
  all_gather(mine.data(), all.data(), mine.size());
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (const size_t length : lengths) texts.push_back(all.substr(texts.size() * mine.size(), length));
  return texts;
}

std::string SetUp::broadcast(std::string text, int root) const {
  size_t length = text.size();
  broadcast(&length, sizeof length, root);
  text.resize(length);
  broadcast(text.data(), length, root);
  return text;
}

void SetUp::all_gather(const void* mine, void* all, size_t bytes) const {
  run_({{.count = bytes, .kind = CollectiveKind::all_gather},
        static_cast<const std::byte*>(mine),
        static_cast<std::byte*>(all)});
}

void SetUp::broadcast(void* data, size_t bytes, int root) const {
  auto* const buffer = static_cast<std::byte*>(data);
  run_({{.count = bytes, .root = root, .kind = CollectiveKind::broadcast}, buffer, buffer});
}

}  // namespace weft
