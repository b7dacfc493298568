#include "runtime/host/step_runner.h"

#include <cstring>

#include "runtime/host/simd/fold.h"

namespace weft::host {
namespace {

// Then other operations, the network and sleeping peers get their turn.
constexpr int kStepsAtOnce = 16;

}  // namespace

StepRunner::StepRunner(PeerLinks& links, HangDetector& detector, const Grouping& hosts, Team ranks, int index)
    : links_(links),
      detector_(detector),
      ranks_(std::move(ranks)),
      cursor_(hosts, index),
      scratch_(std::make_unique_for_overwrite<std::byte[]>(ScheduleLimits{}.scratch_bytes)) {
  if (links.network() != nullptr) landings_.emplace(links, hosts, ranks_, index);
}

void StepRunner::start(const Schedule& schedule, const Call& call, const CallId& id) {
  buffers_ = {call, scratch_.get()};
  id_ = id;
  const Collective& collective = call.collective;
  if (landings_ && std::min(schedule.share, collective.count) * size_of(collective.type) >= kInPlaceBytes) {
    lent_ = links_.network()->lend({call.in, call.in ? collective.input_bytes(ranks_.size()) : 0},
                                   {call.out, call.out ? collective.output_bytes(ranks_.size()) : 0});
    landings_->start(schedule, buffers_, id.channel, *lent_);
  }
  cursor_.start(schedule, collective);
  step_ = cursor_.next();
}

Progress StepRunner::advance() {
  int done = 0;
  for (; step_ != nullptr; ++done, step_ = cursor_.next()) {
    if (done == kStepsAtOnce || !find_sources(*step_) || !find_destinations(*step_))
      return done > 0 ? Progress::moved : Progress::stalled;
    run(*step_);
    if (lent_ && landings_) landings_->pass(*step_);
  }
  if (lent_ && !reclaim(lent_->reclaim_all())) return done > 0 ? Progress::moved : Progress::stalled;
  lent_.reset();
  return Progress::done;
}

void StepRunner::examine(Deadline& stall) const {
  if (awaited_ != kNoCulprit) detector_.examine({id_, awaited_}, stall);
}

bool StepRunner::find_sources(const Step& step) {
  awaited_ = kNoCulprit;
  for (const Operand& source : step.sources.subspan(sources_.size())) {
    const std::byte* data = nullptr;
    if (source.is_link()) {
      Link& link = link_of(source);
      const std::span<const std::byte> message = link.peek();
      awaited_ = ranks_[source.peer];
      if (message.empty()) return false;
      CallId theirs;
      std::memcpy(&theirs, message.data(), sizeof theirs);
      if (theirs != id_) {
        detector_.mismatches().report(id_, awaited_, theirs);
        return false;
      }
      if (message.size() != sizeof theirs + bytes_of(step, source))
        fail(ErrorCode::internal, "rank {} follows another plan for {}", awaited_, describe(id_.collective));
      read_links_.push_back(&link);
      data = lent_ && links_.is_large_and_remote(awaited_, bytes_of(step, source))
                 ? static_cast<NetworkLink&>(link).body()
                 : message.data() + sizeof theirs;
    }
    sources_.push_back(source.is_link() ? data : buffers_.locate(source));
    factors_.push_back(source.raw ? buffers_.call.factor : 1);
  }
  return true;
}

bool StepRunner::find_destinations(const Step& step) {
  const bool is_copy = step.is_copy(buffers_.call.collective.op);
  for (const Operand& destination : step.destinations.subspan(buffers_written_.size() + outgoing_.size())) {
    const size_t bytes = bytes_of(step, destination);
    if (!destination.is_link()) {
      std::byte* const place = buffers_.locate(destination);
      const bool changes = !is_copy || place != sources_.front();
      if (lent_ && destination.is_callers() && changes && !reclaim(lent_->reclaim({place, bytes})))
        return false;
      if (destination.is_callers()) result_in_place_ = place;
      buffers_written_.push_back(place);
      continue;
    }
    Link& link = link_of(destination);
    std::byte* const message = link.reserve(sizeof id_ + bytes);
    awaited_ = ranks_[destination.peer];
    if (message == nullptr) return false;
    std::memcpy(message, &id_, sizeof id_);
    const bool may_lend = lent_ && links_.is_large_and_remote(awaited_, bytes);
    outgoing_.push_back({link, may_lend ? &static_cast<NetworkLink&>(link) : nullptr, message + sizeof id_});
  }
  if (result_in_place_ == nullptr && is_copy && step.sources.front().is_callers())
    result_in_place_ = sources_.front();
  awaited_ = kNoCulprit;
  return true;
}

bool StepRunner::reclaim(std::optional<int> reader) {
  awaited_ = reader.value_or(kNoCulprit);
  return !reader;
}

void StepRunner::run(const Step& step) {
  const size_t bytes = step.count == 0 ? 0 : bytes_of(step, step.destinations.front());
  const std::byte* const result = bytes == 0 ? nullptr : compute(step);
  const auto fill = [&](std::byte* destination) {
    if (bytes > 0 && destination != result) std::memcpy(destination, result, bytes);
  };
  for (std::byte* const destination : buffers_written_) fill(destination);
  // The result may lie in one of these messages, so none leaves before all are written.
  for (Outgoing& message : outgoing_) {
    if (result_in_place_ == nullptr) message.in_place = nullptr;
    if (message.in_place == nullptr) fill(message.body);
  }
  for (const Outgoing& message : outgoing_)
    message.in_place ? message.in_place->send_from(*lent_, {result_in_place_, bytes}) : message.link.send();
  for (Link* const link : read_links_) link->release();
  sources_.clear();
  factors_.clear();
  read_links_.clear();
  buffers_written_.clear();
  outgoing_.clear();
  result_in_place_ = nullptr;
}

// Returns where the result is.
const std::byte* StepRunner::compute(const Step& step) {
  const Collective& collective = buffers_.call.collective;
  if (step.is_copy(collective.op)) return sources_.front();
  std::byte* const result = buffers_written_.empty() ? outgoing_.front().body : buffers_written_.front();
  const Operand& destination = step.destinations.front();
  if (step.has_wire()) {
    for (size_t index = 0; index < sources_.size(); ++index)
      wire_fold_.add({sources_[index], step.sources[index].format(collective.type), factors_[index]});
    wire_fold_.finish(collective.op == ReduceOp::average && step.finishes ? ranks_.size() : 1,
                      buffers_.feedback_for(destination), destination.format(collective.type), result,
                      step.count);
    return result;
  }
  const bool is_partial_average = collective.op == ReduceOp::average && !step.finishes;
  const FoldInputs inputs{.type = step.sources.front().format(collective.type).type,
                          .op = is_partial_average ? ReduceOp::sum : collective.op,
                          .sources = sources_,
                          .factors = factors_.data(),
                          .divisor = ranks_.size()};
  fold_into(destination.format(collective.type).type, inputs, result, step.count);
  return result;
}

}  // namespace weft::host
