// A routing, a dispatch or a combine on host memory. Each pair of ranks trades records over its link, in a
// host and between hosts alike.
#pragma once

#include <memory>

#include "runtime/call/moe_call.h"
#include "runtime/host/moe/record_stream.h"
#include "runtime/progress/progress.h"

namespace weft::host {

class MoeRunner {
 public:
  struct Context {
    const Roster& roster;
    PeerLinks& links;
    HangDetector& detector;
    CallId id;
    const moe::Routing& routing;
  };

  static std::unique_ptr<MoeRunner> start(const Context& context, const moe::Route& route);
  static std::unique_ptr<MoeRunner> start(const Context& context, const moe::Dispatch& dispatch);
  static std::unique_ptr<MoeRunner> start(const Context& context, const moe::Combine& combine);

  MoeRunner(const MoeRunner&) = delete;
  MoeRunner& operator=(const MoeRunner&) = delete;
  virtual ~MoeRunner() = default;

  Progress advance() {
    awaited_ = kNoCulprit;
    const bool moved = move();
    return awaited_ == kNoCulprit ? Progress::done : moved ? Progress::moved : Progress::stalled;
  }
  void examine(Deadline& stall) const {
    if (awaited_ != kNoCulprit) context_.detector.examine({context_.id, awaited_}, stall);
  }

 protected:
  explicit MoeRunner(const Context& context) : context_(context) {}

  // Returns whether anything has moved. Until the call is done, it calls await().
  virtual bool move() = 0;
  // A peer that has left comes before the others, and then the first.
  void await(int peer) {
    if (awaited_ == kNoCulprit || context_.links.departure(peer)) awaited_ = peer;
  }

  const Roster& roster() const { return context_.roster; }
  const moe::Routing& routing() const { return context_.routing; }
  const moe::Shape& shape() const { return context_.routing.shape; }
  const CallId& id() const { return context_.id; }
  StreamEnd end_at(int peer, size_t record_bytes) const {
    return {context_.links, context_.detector, context_.id, peer, record_bytes};
  }
  // Throws unless it is the place of a routing on these ranks.
  int rank_of(moe::Place place) const;
  // Throws unless this rank has that row.
  size_t own_row(moe::Place place, int source) const;

 private:
  Context context_;
  int awaited_ = kNoCulprit;
};

}  // namespace weft::host
