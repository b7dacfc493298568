// Small calls in one exchange: each rank's whole input travels in its mailbox, and each takes what it needs.
#pragma once

#include "runtime/call/call.h"
#include "runtime/host/shared_team.h"

namespace weft::host {

class OneShot {
 public:
  OneShot(SharedTeam& team, const Call& call);

  Progress advance();

 private:
  void prefetch(size_t offset, size_t bytes) const;
  void fold(size_t offset, size_t bytes);

  SharedTeam& team_;
  Call call_;
};

}  // namespace weft::host
