#include "tests/collectives/verify/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "tests/collectives/verify/symbolic_rank.h"

namespace weft {
namespace {

using enum Flaw::Kind;

void require(bool holds, Flaw::Kind kind, const char* otherwise) {
  if (!holds) throw BrokenSchedule(kind, otherwise);
}

struct Message {
  size_t count;
  bool wide;
  Runs runs;
  std::vector<bool> arrived;  // in an empty call: the ranks that the sender knows to have entered it
};

struct Span {
  size_t begin;
  size_t end;
  bool overlaps(const Span& other) const { return begin < other.end && other.begin < end; }
};

struct Runner {
  SymbolicRank buffers;
  std::vector<bool> arrived;
  const Step* step = nullptr;
  size_t steps_done = 0;
  size_t ready_operands = 0;  // of its step: a link that is ready stays so
  int waits_for = -1;
  bool queued = true;

  // Of the round's open group.
  std::vector<Span> sent;
  std::vector<Span> received;
  int sends_under_way = 0;
  bool closing = false;
};

class Verifier {
 public:
  Verifier(const Claim& claim, const StepStreams& streams)
      : claim_(claim), streams_(streams), ranks_(claim.hosts.ranks()), seen_(ranks_) {
    runners_.reserve(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      Runner& runner = runners_.emplace_back(Runner{SymbolicRank(claim, rank)});
      if (claim.collective.count == 0) {
        runner.arrived.resize(ranks_);
        runner.arrived[rank] = true;
      }
      queue_.push_back(rank);
    }
  }

  std::optional<Flaw> run() {
    try {
      for (rank_ = 0; rank_ < ranks_; ++rank_) fetch();
      for (; !queue_.empty(); queue_.pop_front()) {
        rank_ = queue_.front();
        while (is_ready()) execute();
        runners_[rank_].queued = false;
      }
      check_ending();
      return std::nullopt;
    } catch (const BrokenSchedule& broken) {
      const Runner& runner = runners_[rank_];
      const std::string when =
          runner.step != nullptr ? fmt::format("at step {}", runner.steps_done) : "at the end";
      return Flaw{broken.kind, fmt::format("rank {} {}: {}", rank_, when, broken.what())};
    }
  }

 private:
  std::vector<Message>& link(int from, int to) { return links_[static_cast<uint64_t>(from) * ranks_ + to]; }

  void wake(int rank) {
    if (!std::exchange(runners_[rank].queued, true)) queue_.push_back(rank);
  }

  void fetch() {
    Runner& runner = runners_[rank_];
    runner.step = streams_(rank_);
    runner.ready_operands = 0;
    if (runner.step != nullptr) check_form(*runner.step);
  }

  void check_form(const Step& step) {
    const Collective& collective = claim_.collective;
    require(!step.sources.empty() && !step.destinations.empty(), malformed,
            "it lacks a source or a destination");
    require((step.count == 0) == (collective.count == 0), malformed,
            "only the steps of an empty call are empty");
    require(reduces(collective.kind) || step.count == 0 || step.is_copy(collective.op), malformed,
            "it folds in a call that only moves data");
    for (const std::span<const Operand> side : {step.sources, step.destinations}) {
      ++stamp_;
      for (const Operand& operand : side) {
        require(operand.wide == side[0].wide, malformed, "the operands of one side differ in width");
        require(!operand.wide || is_narrow_float(collective.type), malformed, "the type has no wider form");
        if (!operand.is_link()) continue;
        require(operand.peer >= 0 && operand.peer < ranks_ && operand.peer != rank_, malformed,
                "there is no such peer");
        require(std::exchange(seen_[operand.peer], stamp_) != stamp_, malformed, "it names a link twice");
        const bool is_local = claim_.hosts.group_of(operand.peer) == claim_.hosts.group_of(rank_);
        const size_t limit =
            is_local ? claim_.limits.local_message_bytes : claim_.limits.remote_message_bytes;
        require(claim_.in_rounds || operand.bytes(step.count, collective.type) <= limit, bounds,
                "the message is longer than its link allows");
      }
    }
    check_overlaps(step);
    if (claim_.in_rounds) check_round(step);
  }

  Span span_of(const Operand& operand, size_t count) const {
    const size_t address = runners_[rank_].buffers.address_of(operand, count);
    return {address, address + operand.bytes(count, claim_.collective.type)};
  }

  void check_overlaps(const Step& step) const {
    for (const Operand& destination : step.destinations) {
      if (destination.is_link()) continue;
      const Span written = span_of(destination, step.count);
      for (const Operand& source : step.sources) {
        if (source.is_link()) continue;
        const Span read = span_of(source, step.count);
        require(!read.overlaps(written) || (read.begin == written.begin && read.end == written.end),
                malformed, "a destination overlaps part of a source");
      }
    }
  }

  // A group's transfers run in any order, so none may write what another uses.
  void check_round(const Step& step) {
    Runner& runner = runners_[rank_];
    const auto is_link = [](const Operand& operand) { return operand.is_link(); };
    if (std::ranges::none_of(step.sources, is_link) && std::ranges::none_of(step.destinations, is_link))
      return require(runner.sent.empty() && runner.received.empty(), malformed, "it folds inside a group");

    const bool sends = step.destinations[0].is_link();
    require(step.is_copy(claim_.collective.op) && step.destinations.size() == 1 &&
                sends != step.sources[0].is_link(),
            malformed, "a transfer must be one plain send or receive");
    const Span span = span_of(sends ? step.sources[0] : step.destinations[0], step.count);
    const auto collides = [&](const Span& other) { return span.overlaps(other); };
    require(std::ranges::none_of(runner.received, collides) &&
                (sends || std::ranges::none_of(runner.sent, collides)),
            malformed, "it collides with another transfer of its group");
    (sends ? runner.sent : runner.received).push_back(span);
    if (!step.closes_group) return;
    runner.sent.clear();
    runner.received.clear();
  }

  bool is_ready() {
    Runner& runner = runners_[rank_];
    if (runner.closing && runner.sends_under_way > 0) return false;
    runner.closing = false;
    if (runner.step == nullptr) return false;
    const Step& step = *runner.step;
    for (size_t& index = runner.ready_operands; index < step.sources.size() + step.destinations.size();
         ++index) {
      const bool is_source = index < step.sources.size();
      const Operand& operand =
          is_source ? step.sources[index] : step.destinations[index - step.sources.size()];
      if (!operand.is_link()) continue;
      runner.waits_for = operand.peer;
      if (is_source && link(operand.peer, rank_).empty()) return false;
      if (!is_source && !claim_.in_rounds && std::ssize(link(rank_, operand.peer)) == claim_.limits.depth)
        return false;
    }
    return true;
  }

  void receive(const Operand& source, size_t count, Runs& runs) {
    std::vector<Message>& messages = link(source.peer, rank_);
    Message& message = messages.front();
    require(message.count == count && message.wide == source.wide, malformed,
            "the message has another length or width than expected");
    runs = std::move(message.runs);
    for (size_t rank = 0; rank < message.arrived.size(); ++rank) {
      if (message.arrived[rank]) runners_[rank_].arrived[rank] = true;
    }
    messages.erase(messages.begin());
    --runners_[source.peer].sends_under_way;
    wake(source.peer);
  }

  void execute() {
    Runner& runner = runners_[rank_];
    const Step& step = *runner.step;
    if (sources_.size() < step.sources.size()) sources_.resize(step.sources.size());
    for (size_t index = 0; index < step.sources.size(); ++index) {
      const Operand& source = step.sources[index];
      source.is_link() ? receive(source, step.count, sources_[index])
                       : runner.buffers.load(source, step.count, sources_[index]);
    }
    result_.clear();
    runner.buffers.fold(step, std::span(sources_).first(step.sources.size()), result_);
    for (const Operand& destination : step.destinations) {
      if (destination.is_link()) {
        link(rank_, destination.peer).push_back({step.count, destination.wide, result_, runner.arrived});
        ++runner.sends_under_way;
        wake(destination.peer);
      } else {
        runner.buffers.store(destination, step.count, result_);
      }
    }
    runner.closing = step.closes_group;
    ++runner.steps_done;
    fetch();
  }

  void check_ending() {
    for (rank_ = 0; rank_ < ranks_; ++rank_) {
      const Runner& runner = runners_[rank_];
      if (runner.step != nullptr || runner.closing)
        throw BrokenSchedule(deadlock, fmt::format("it waits for ever for rank {}", runner.waits_for));
    }
    Runs first;
    for (rank_ = 0; rank_ < ranks_; ++rank_) {
      const Runner& runner = runners_[rank_];
      require(runner.sends_under_way == 0, malformed, "a message that it sent is never received");
      require(runner.sent.empty() && runner.received.empty(), malformed, "its last group is never closed");
      require(std::ranges::count(runner.arrived, false) == 0, data,
              "it can leave before every rank has entered");
      Runs output = runner.buffers.checked_output();
      if (claim_.collective.kind != CollectiveKind::all_reduce) continue;
      output = joined_runs(output);
      if (rank_ == 0) first = output;
      const auto same = [](const Run& a, const Run& b) { return a.symbol == b.symbol && a.count == b.count; };
      require(std::ranges::equal(first, output, same), order, "its result may have other bits than rank 0's");
    }
  }

  static Runs joined_runs(const Runs& runs) {
    Runs joined;
    for (const Run& run : runs) {
      if (!joined.empty() && joined.back().symbol == run.symbol) {
        joined.back().count += run.count;
      } else {
        joined.push_back(run);
      }
    }
    return joined;
  }

  const Claim& claim_;
  const StepStreams& streams_;
  int ranks_;
  int rank_ = 0;  // whose turn it is
  std::vector<Runner> runners_;
  std::deque<int> queue_;
  std::unordered_map<uint64_t, std::vector<Message>> links_;

  std::vector<uint64_t> seen_;  // by peer: the stamp of the last list of operands that named it
  uint64_t stamp_ = 0;
  std::vector<Runs> sources_;
  Runs result_;
};

}  // namespace

std::optional<Flaw> verify(const Claim& claim, const StepStreams& streams) {
  return Verifier(claim, streams).run();
}

std::optional<Flaw> verify(const Schedule& schedule, const Collective& collective, const Grouping& hosts,
                           const ScheduleLimits& limits, bool in_place) {
  Claim claim{collective, hosts, limits, in_place, schedule.exact, schedule.in_rounds};
  claim.limits.scratch_bytes = std::min(limits.scratch_bytes, schedule.scratch_bytes);
  return verify(claim, streams_of(schedule, collective, hosts));
}

}  // namespace weft
