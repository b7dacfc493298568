// Small calls in one exchange: each rank's whole input travels with its announcement, and each takes what it
// needs. In a rooted call, a rank waits only for those whose data it needs.
#pragma once

#include "runtime/call/call.h"
#include "runtime/host/kernels/shared_team.h"

namespace weft::host {

class OneShot {
 public:
  OneShot(SharedTeam& team, const Call& call) : team_(team), call_(call), bytes_(call.collective.bytes()) {}

  // Done if it has announced. advance() does this if nobody has.
  Progress announce();
  Progress advance();
  // From then on, the peers need nothing more of this rank.
  bool has_announced() const { return has_announced_; }

 private:
  Progress meet();
  void copy_part(int rank, size_t offset, std::byte* to) const;
  void prefetch(size_t offset, size_t bytes) const;
  void fold(size_t offset, size_t bytes);

  SharedTeam& team_;
  Call call_;
  size_t bytes_;
  bool has_announced_ = false;
};

}  // namespace weft::host
