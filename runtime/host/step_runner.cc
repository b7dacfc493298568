#include "runtime/host/step_runner.h"

#include <cstring>

#include "runtime/host/simd_fold.h"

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
      scratch_(std::make_unique_for_overwrite<std::byte[]>(ScheduleLimits{}.scratch_bytes)) {}

void StepRunner::start(const Schedule& schedule, const Call& call, const CallId& id) {
  buffers_ = {call, scratch_.get()};
  id_ = id;
  cursor_.start(schedule, call.collective);
  step_ = cursor_.next();
}

Progress StepRunner::advance() {
  for (int done = 0; step_ != nullptr; ++done, step_ = cursor_.next()) {
    if (done == kStepsAtOnce || !find_sources(*step_) || !find_destinations(*step_))
      return done > 0 ? Progress::moved : Progress::stalled;
    if (step_->count > 0) compute(*step_);
    for (Link* const link : written_links_) link->send();
    for (Link* const link : read_links_) link->release();
    sources_.clear();
    factors_.clear();
    destinations_.clear();
    read_links_.clear();
    written_links_.clear();
  }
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
        detector_.report_mismatch(id_, awaited_, theirs);
        return false;
      }
      if (message.size() != sizeof theirs + step.count * source.element_bytes(buffers_.call.collective.type))
        fail(ErrorCode::internal, "rank {} follows another plan for {}", awaited_, describe(id_.collective));
      read_links_.push_back(&link);
      data = message.data() + sizeof theirs;
    }
    sources_.push_back(source.is_link() ? data : buffers_.locate(source));
    factors_.push_back(source.raw ? buffers_.call.factor : 1);
  }
  return true;
}

bool StepRunner::find_destinations(const Step& step) {
  for (const Operand& destination : step.destinations.subspan(destinations_.size())) {
    if (!destination.is_link()) {
      destinations_.push_back(buffers_.locate(destination));
      continue;
    }
    Link& link = link_of(destination);
    std::byte* const message =
        link.reserve(sizeof id_ + step.count * destination.element_bytes(buffers_.call.collective.type));
    awaited_ = ranks_[destination.peer];
    if (message == nullptr) return false;
    std::memcpy(message, &id_, sizeof id_);
    written_links_.push_back(&link);
    destinations_.push_back(message + sizeof id_);
  }
  awaited_ = kNoCulprit;
  return true;
}

void StepRunner::compute(const Step& step) {
  const Collective& collective = buffers_.call.collective;
  const Operand& from = step.sources.front();
  const Operand& to = step.destinations.front();
  const std::byte* result = sources_.front();
  if (!step.is_copy(collective.op)) {
    const bool is_partial_average = collective.op == ReduceOp::average && !step.finishes;
    const FoldInputs inputs{.type = from.wide ? DataType::float32 : collective.type,
                            .op = is_partial_average ? ReduceOp::sum : collective.op,
                            .sources = sources_,
                            .factors = factors_.data(),
                            .divisor = ranks_.size()};
    fold_into(to.wide ? DataType::float32 : collective.type, inputs, destinations_.front(), step.count);
    result = destinations_.front();
  }
  for (std::byte* const destination : destinations_) {
    if (destination != result)
      std::memcpy(destination, result, step.count * to.element_bytes(collective.type));
  }
}

}  // namespace weft::host
