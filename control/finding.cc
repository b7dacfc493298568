#include "control/finding.h"

#include <algorithm>
#include <span>

namespace weft::control {

void join_party(std::vector<Party>& parties, int process, const std::string& deed, const std::string& label) {
  const auto same = std::ranges::find(parties, deed, &Party::deed);
  (same != parties.end() ? *same : parties.emplace_back(Party{deed, {}, label})).processes.push_back(process);
}

void rank_parties(std::vector<Party>& parties) {
  std::ranges::sort(parties, {}, [](const Party& party) {
    return std::pair(-std::ssize(party.processes), party.processes.front());
  });
}

Finding Finding::of_mismatch(Wait at, std::vector<Party> parties) {
  rank_parties(parties);
  Finding finding{.cause = Cause::mismatch, .at = std::move(at), .parties = std::move(parties)};
  for (const Party& odd : std::span(finding.parties).subspan(1))
    finding.processes.insert(finding.processes.end(), odd.processes.begin(), odd.processes.end());
  return finding;
}

Finding Finding::of_disputes(Wait at, std::vector<Dispute> disputes) {
  std::vector<int> in_all{disputes.front().sender};
  if (disputes.front().receiver != in_all.front()) in_all.push_back(disputes.front().receiver);
  for (const Dispute& dispute : disputes)
    std::erase_if(in_all,
                  [&](int process) { return process != dispute.sender && process != dispute.receiver; });
  if (in_all.size() > 1) in_all.clear();
  return {
      .cause = Cause::mismatch, .processes = in_all, .at = std::move(at), .disputes = std::move(disputes)};
}

ErrorCode Finding::code() const {
  if (cause == Cause::mismatch) return ErrorCode::mismatch;
  const bool has_left = cause <= Cause::destroyed && cause != Cause::stopped;
  return has_left || cause == Cause::link ? ErrorCode::peer_lost : ErrorCode::timeout;
}

Failure::About Finding::about() const {
  return at.side == Side::cuda || at.is_cuda_transfer ? Failure::About::cuda_call : Failure::About::host_call;
}

}  // namespace weft::control
