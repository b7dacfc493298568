#include "topology/check/warnings.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "support/text.h"
#include "topology/check/checks.h"
#include "topology/host_list.h"
#include "topology/read/names.h"

namespace weft {

std::vector<Warning> find_warnings(const Topology& topology) {
  std::vector<Warning> found;
  const std::vector<std::vector<int>> hosts = hosts_by_type(topology);
  for (size_t type = 0; type < hosts.size(); ++type) {
    for (Warning& warning : check_host_type(topology.types()[type])) {
      warning.hosts = host_names(topology, hosts[type]);
      found.push_back(std::move(warning));
    }
  }
  check_peers(topology, found);
  check_cabling(topology, found);

  std::vector<Warning> folded;
  std::map<std::string, size_t> by_message;
  for (Warning& warning : found) {
    const auto [same, is_new] = by_message.try_emplace(warning.message, folded.size());
    if (is_new) {
      folded.push_back(std::move(warning));
    } else {
      std::vector<std::string>& names = folded[same->second].hosts;
      names.insert(names.end(), warning.hosts.begin(), warning.hosts.end());
      std::ranges::copy(warning.switches, std::back_inserter(folded[same->second].switches));
    }
  }
  return folded;
}

std::string to_string(const Warning& warning) {
  return join({brief_host_list(warning.hosts), printable(warning.message)}, ": ");
}

}  // namespace weft
