// Which hosts a job runs on, in which order, and with how many ranks each.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topology/model/topology.h"

namespace weft::launcher {

struct JobHost {
  std::string name;
  std::optional<int> slots;
  int ranks = 0;
  // Its place, where known.
  std::vector<std::string> switches;  // from the top down
  std::string nvlink_domain;
};

// In the syntax of Open MPI, MPICH or Grid Engine. A host that is named again gains slots. These two throw
// ErrorCode::invalid_argument, also for a name that could be taken for an option or for shell code.
std::vector<JobHost> parse_hostfile(std::string_view text);
// "a,b:4,gpu[01-08]"
std::vector<JobHost> parse_host_list(std::string_view list);

// Fills in the places of the hosts that the topology knows.
void locate_hosts(std::vector<JobHost>& hosts, const Topology& topology);

// Brings together the hosts of each NVLink domain, then those under each switch. Otherwise the order stays.
void order_hosts(std::vector<JobHost>& hosts);

// Fills the slots in order; hosts without a number share what is left. Takes out and returns the hosts
// that get no rank.
std::vector<JobHost> share_ranks(std::vector<JobHost>& hosts, std::optional<int> ranks,
                                 std::optional<int> ranks_per_host);

}  // namespace weft::launcher
