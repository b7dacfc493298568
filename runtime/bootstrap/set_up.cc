#include "runtime/bootstrap/set_up.h"

#include <algorithm>

#include "support/headroom.h"

namespace weft {

void SetUp::together(const std::function<void()>& step) const {
  roster_.is_one_host() ? step() : share_outcome(step);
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
