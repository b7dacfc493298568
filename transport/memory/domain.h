// The ranks that can map each other's memory of one kind.
#pragma once

#include <functional>
#include <vector>

#include "support/socket/local_socket.h"

namespace weft {

struct RankIdentity {
  int rank = 0;  // in the communicator
  int pid = 0;
  std::string host;
  std::string socket;     // its listener
  int global_offset = 0;  // to the program's own number for it

  // "rank 3 (pid 4711 on node12)"
  std::string describe() const;
};

// If `failure` is a lack of some resource and names no rank, the same with `where` as its culprit.
Failure located(const Failure& failure, const RankIdentity& where);

// A failure that every rank throws at the same point, so that they can go on together.
class AgreedFailure : public Failure {
  using Failure::Failure;
};

// A domain is established by a real exchange, and never by names. Its ranks then trade the handles of their
// memory through it, to make Windows. A rank's number inside it is its local rank.
class Domain {
 public:
  int local_rank() const { return local_rank_; }
  int size() const { return static_cast<int>(ranks_.size()); }
  // Then messages carry no files.
  virtual bool spans_hosts() const { return false; }
  const RankIdentity& operator[](int local_rank) const { return ranks_[local_rank]; }

  // Collective: returns what `make` gave on each rank. If it threw on any, all throw AgreedFailure.
  std::vector<Message> exchange(const std::function<Message()>& make) const;
  // Collective: the same, with nothing to pass on.
  void agree(const std::function<void()>& step) const;

 protected:
  // In the order of the communicator's ranks.
  Domain(std::vector<RankIdentity> ranks, int local_rank)
      : ranks_(std::move(ranks)), local_rank_(local_rank) {}
  Domain(Domain&&) = default;
  ~Domain() = default;

  // Collective: every rank's message, by local rank.
  virtual std::vector<Message> all_gather(Message mine) const = 0;
  // What makes the others throw `failure` in their exchange.
  static Message message_of(const Failure& failure);

 private:
  std::vector<RankIdentity> ranks_;
  int local_rank_;
};

}  // namespace weft
