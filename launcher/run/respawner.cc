#include "launcher/run/respawner.h"

#include <csignal>

#include "control/settings.h"
#include "support/text.h"

namespace weft::launcher {

void Respawner::replace(const Replace& order) {
  // An order is repeated until its replacement has come.
  if (const std::pair replacement(order.rank, order.generation); !granted_.contains(replacement)) {
    if (std::ssize(granted_) == options_.most_respawns) {
      fail(ErrorCode::peer_lost, "rank {} cannot be replaced, since the job has had its {} (--respawn)",
           order.rank, count_of(options_.most_respawns, "replacement"));
    }
    granted_.insert(replacement);
  }
  const size_t seat = crew_.seat_of_rank(order.rank);
  const std::optional<int> stream = crew_.stream_of(seat);
  if (!stream) return pursue(seat, searches_[seat]);
  const std::pair wanted(order.generation, *stream);
  if (std::exchange(ordered_[order.rank], wanted) == wanted) return;
  if (retiring_.contains(*stream)) return hub_.send(*stream, Signal{SIGKILL});
  say_(fmt::format("replacing rank {}, on {}", order.rank, crew_.seats()[seat].name));
  hub_.send(*stream, order);
}

// A host whose supervisor has merely died is tried again first, and one that has vanished last.
void Respawner::note_loss(int stream, bool is_unreachable) {
  const std::optional<size_t> seat = crew_.seat_of_stream(stream);
  if (!seat) return;
  const JobHost& lost = crew_.seats()[*seat];
  const bool is_suspect = is_unreachable || retiring_.erase(stream) > 0;
  Search& search = searches_[*seat] = {};
  if (const auto stand_in = stand_ins_.extract(stream)) search.last_failure = stand_in.mapped();
  if (search.last_failure.empty())
    spares_.insert(is_suspect ? spares_.end() : spares_.begin(), {lost.name, lost.ranks});
  for (const JobHost& spare : spares_) {
    if (spare.slots.value_or(lost.ranks) >= lost.ranks) search.candidates.push_back(spare.name);
  }
}

void Respawner::pursue(size_t seat, Search& search) {
  if (search.patience && search.patience->expired())
    pass_over(search, fmt::format("no supervisor has reported from {} in {:g} s (WEFT_HOST_TIMEOUT)",
                                  search.candidates.front(), search.patience->limit().count()));
  while (!search.patience) {
    if (search.candidates.empty()) {
      fail(ErrorCode::peer_lost, "no host can take the {} of {}: {}. Name spare hosts in the hostfile",
           count_of(crew_.seats()[seat].ranks, "rank"), crew_.seats()[seat].name, search.last_failure);
    }
    const std::string host = search.candidates.front();
    const auto is_trying_it = [&](const auto& entry) {
      return entry.second.patience && entry.second.candidates.front() == host;
    };
    const auto spare = std::ranges::find(spares_, host, &JobHost::name);
    if (spare == spares_.end() || std::ranges::any_of(searches_, is_trying_it)) {
      search.candidates.pop_front();
      if (search.last_failure.empty()) search.last_failure = host + " is taken";
      continue;
    }
    starters_.start(host, starter_for(*spare, options_.via), false);
    constexpr Seconds kLeastPatience{5};
    search.patience.emplace(std::max(process_settings().host_timeout, kLeastPatience));
  }
}

void Respawner::pass_over(Search& search, std::string why) {
  say_("warning: " + why);
  search.last_failure = std::move(why);
  search.candidates.pop_front();
  search.patience.reset();
}

void Respawner::note_end_of_starter(const Starters::End& end) {
  for (auto& [seat, search] : searches_) {
    if (search.patience && search.candidates.front() == end.host)
      pass_over(search, fmt::format("{} for {}", end.account, end.host));
  }
}

bool Respawner::greet(int stream, const Hello& hello) {
  for (const auto& [seat, search] : searches_) {
    if (!search.patience || printable(search.candidates.front()) != hello.host) continue;
    if (hello.version != control::kProtocolVersion) break;
    const auto spare = std::ranges::find(spares_, search.candidates.front(), &JobHost::name);
    crew_.reseat(seat, spare->name, stream);
    stand_ins_.try_emplace(stream);
    spares_.erase(spare);
    searches_.erase(size_t{seat});
    return true;
  }
  return false;
}

bool Respawner::pass_over_spare(int stream, const std::string& why) {
  if (!stand_ins_.contains(stream)) return false;
  say_("warning: " + why);
  stand_ins_[stream] = why;
  return true;
}

void Respawner::retire(int stream) {
  if (!retiring_.insert(stream).second) return;
  hub_.send(stream, Signal{SIGTERM});
  hub_.send(stream, Dismiss{});
}

}  // namespace weft::launcher
