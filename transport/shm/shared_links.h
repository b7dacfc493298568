// Links between all the ranks of a Domain, through shared memory that is allocated as it is first
// touched. A message is the receiver's once it is sent, whatever becomes of the sender. The links neither
// wake a sleeping peer nor notice a dead one: the status page and the domain do that.
#pragma once

#include <memory>
#include <vector>

#include "transport/link.h"
#include "transport/memory/host_window.h"

namespace weft {

class SharedLinks {
 public:
  // Collective, with the same arguments on every rank.
  SharedLinks(const Domain& domain, int channels, size_t max_message_bytes);

  // `peer` may be this one, whose link then leads back to itself.
  Link& link(int peer, int channel) const { return *links_[peer * channels_ + channel]; }

 private:
  int channels_;
  HostWindow window_;
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace weft
