#include "transport/memory/domain.h"

namespace weft {
namespace {

struct Outcome {
  std::optional<ErrorCode> error;
  std::string bytes;  // or the error's text

  WEFT_FIELDS(Outcome, error, bytes)
};

}  // namespace

std::string RankIdentity::describe() const {
  if (global_offset == 0) return fmt::format("rank {} (pid {} on {})", rank, pid, host);
  return fmt::format("global rank {} (number {} in its group, pid {} on {})", rank + global_offset, rank, pid,
                     host);
}

Failure located(const Failure& failure, const RankIdentity& where) {
  if (!failure.is_shortage() || failure.culprit() != kNoCulprit) return failure;
  return {failure.code(), fmt::format("{}: {}", where.describe(), failure.what()), where.rank};
}

Message Domain::message_of(const Failure& failure) {
  return {encoded(Outcome{failure.code(), failure.what()})};
}

std::vector<Message> Domain::exchange(const std::function<Message()>& make) const {
  Message mine;
  try {
    mine = make();
    mine.bytes = encoded(Outcome{.bytes = mine.bytes});
  } catch (...) {
    mine = message_of(current_failure());
  }
  std::vector<Message> all = all_gather(std::move(mine));
  for (int peer = 0; peer < size(); ++peer) {
    auto [error, bytes] = decoded<Outcome>(all[peer].bytes);
    if (error)
      throw AgreedFailure(*error, fmt::format("{}: {}", ranks_[peer].describe(), bytes), ranks_[peer].rank);
    all[peer].bytes = std::move(bytes);
  }
  return all;
}

void Domain::agree(const std::function<void()>& step) const {
  exchange([&] {
    step();
    return Message{};
  });
}

}  // namespace weft
