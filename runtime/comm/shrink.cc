#include "runtime/comm/shrink.h"

#include <algorithm>

namespace weft {
namespace {

// The coordinator's own deadline comes first.
constexpr Seconds kAnswerMargin{10};

control::Survivors ask(AgentLink& agent, const control::Shrink& request,
                       const std::function<void()>& meanwhile) {
  agent.request(request);
  const auto is_mine = [&](const control::News& news) {
    const auto* answer = std::get_if<control::Survivors>(&news);
    return answer != nullptr && answer->communicator == request.communicator && answer->rank == request.rank;
  };
  std::optional<control::News> news =
      agent.await(is_mine, Seconds(request.timeout_seconds) + kAnswerMargin, meanwhile);
  if (news) return std::get<control::Survivors>(*std::move(news));
  fail(ErrorCode::system, "the survivors cannot agree: {}",
       agent.loss().value_or("the job's coordinator does not answer"));
}

}  // namespace

Shrinkage regroup(Regrouping how) {
  control::Shrink& request = how.request;
  for (std::string last_error;;) {
    control::Survivors answer = ask(how.agent, request, how.meanwhile);
    if (!answer.refusal.empty()) fail(ErrorCode::peer_lost, "{}{}", answer.refusal, last_error);
    if (answer.settled) return {std::move(answer.ranks), answer.completed, request.completed};
    if (answer.is_pending) continue;
    request.attempts = answer.attempts;
    const auto place = static_cast<int>(std::ranges::find(answer.ranks, request.rank) - answer.ranks.begin());
    try {
      how.start(*agent_bootstrap(how.agent, answer.scope, request.restores ? request.rank : place,
                                 static_cast<int>(answer.ranks.size())));
      request.joined = true;
    } catch (...) {
      last_error = fmt::format("; the last attempt ended with: {}", current_failure().what());
      request.joined = false;
    }
  }
}

}  // namespace weft
