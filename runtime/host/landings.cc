#include "runtime/host/landings.h"

#include <algorithm>

namespace weft::host {
namespace {

// More than a link's window of messages in a ring, and a round or more of the other patterns on 32 hosts.
constexpr size_t kStepsAhead = 128;

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

}  // namespace

void Landings::start(const Schedule& schedule, const StepBuffers& buffers, Channel channel,
                     UserBuffers& lent) {
  buffers_ = &buffers;
  lent_ = &lent;
  channel_ = channel;
  steps_seen_ = steps_run_ = 0;
  uses_.clear();
  waiting_.clear();
  for (auto& [peer, messages] : from_) messages = {};
  cursor_.start(schedule, buffers.call.collective);
  advance();
}

void Landings::pass(const Step& step) {
  for (const Operand& source : step.sources) {
    if (source.is_link()) ++from_[ranks_[source.peer]].released;
  }
  ++steps_run_;
  while (!uses_.empty() && uses_.front().step < steps_run_) uses_.pop_front();
  advance();
}

void Landings::advance() {
  for (const Step* step = nullptr;
       steps_seen_ < steps_run_ + kStepsAhead && (step = cursor_.next()) != nullptr; ++steps_seen_)
    look_at(*step);
  std::erase_if(waiting_, [&](const Landing& landing) {
    if (landing.free_from > steps_run_) return false;
    links_.network_link(landing.peer, channel_)
        .expect(*lent_, landing.message - from_[landing.peer].released, landing.place);
    return true;
  });
}

void Landings::look_at(const Step& step) {
  const Collective& collective = buffers_->call.collective;
  const auto range_of = [&](const Operand& operand) {
    return std::span(buffers_->locate(operand), operand.bytes(step.count, collective.type));
  };
  const Operand& from = step.sources.front();
  const auto to = std::ranges::find(step.destinations, Place::output, &Operand::place);
  if (step.count > 0 && step.is_copy(collective.op) && from.is_link() && to != step.destinations.end() &&
      links_.is_large_and_remote(ranks_[from.peer], range_of(*to).size())) {
    size_t free_from = 0;
    for (const Use& use : uses_) {
      if (overlap(use.range, range_of(*to))) free_from = use.step + 1;
    }
    waiting_.push_back({free_from, ranks_[from.peer], from_[ranks_[from.peer]].seen, range_of(*to)});
  }
  for (const Operand& source : step.sources) {
    if (source.is_link()) ++from_[ranks_[source.peer]].seen;
  }
  for (const std::span<const Operand> side : {step.sources, step.destinations}) {
    for (const Operand& operand : side) {
      if (operand.is_callers()) uses_.push_back({steps_seen_, range_of(operand)});
    }
  }
}

}  // namespace weft::host
