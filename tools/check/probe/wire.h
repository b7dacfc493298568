#pragma once

#include <map>
#include <span>

#include "tools/check/task.h"
#include "transport/network/network_links.h"

namespace weft::checking {

// One thread's links on one rail, and the probes that use them.
class Wire {
 public:
  // A peer that is silent for `patience` fails its task.
  Wire(std::unique_ptr<NetworkLinks> links, Seconds patience);

  // Runs greet, stream and echo tasks, all at once.
  std::vector<Outcome> run(uint32_t round, std::span<const Task> tasks);
  // Between rounds, so that the last words get out.
  void tend() { links_->progress(); }

 private:
  std::unique_ptr<NetworkLinks> links_;
  std::unique_ptr<UserBuffers> pattern_;  // lent once, so that it is registered with the NIC once
  Seconds patience_;
  std::map<int, std::string> ended_;
};

}  // namespace weft::checking
