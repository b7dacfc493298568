#include "runtime/comm/network_start.h"

#include <algorithm>
#include <map>

#include "runtime/bootstrap/job_topology.h"
#include "support/headroom.h"
#include "topology/discover/processors.h"
#include "topology/model/affinity.h"
#include "transport/network/routes/devices.h"
#include "transport/shm/host_domain.h"

namespace weft {
namespace {

// Beyond this, the thread that folds holds the others up.
constexpr int kMostNetworkThreads = 4;

// What one core moves over TCP, with checksums, in each direction at once.
constexpr int kMegabitsOfACore = 15'000;

int threads_for(const NetworkOptions& options, int cores) {
  std::map<std::string, int> rates;
  for (const network::Interface& one : network::ip_interfaces(options)) {
    if (one.has_carrier && !one.is_loopback) rates[one.name] = one.megabits;
  }
  size_t megabits = 0;
  for (const auto& [name, rate] : rates) megabits += rate / options.sharers;
  // Loopback and virtual NICs report no rate.
  const int needed =
      megabits == 0 ? kMostNetworkThreads : static_cast<int>(divide_up(megabits, kMegabitsOfACore));
  return std::clamp(std::min(cores, needed), 1, kMostNetworkThreads);
}

}  // namespace

std::unique_ptr<NetworkLinks> open_network(const NetworkPlace& place, const Settings& settings) {
  NetworkOptions options{.rank = place.rank,
                         .host_timeout = settings.host_timeout,
                         .reports_silence = place.has_agent,
                         .shares_endpoint = true,
                         .host = settings.host_id.empty() ? this_host_name() : settings.host_id,
                         .ucx_tcp = settings.ucx_tcp,
                         .checksums = settings.checksums == "all"   ? Checksums::all
                                      : settings.checksums == "off" ? Checksums::off
                                                                    : Checksums::tcp,
                         .job_ranks = place.ranks};
  const Topology topology({.hosts = {this_host(true)}});
  const NicShare share = share_of_nics(topology.type(0), place.local_cpus, place.local_rank);
  for (const int nic : share.nics)
    options.near_devices.push_back(affinity_of_nic(topology.type(0), nic).ucx_device);
  options.logs_routes = settings.log >= (place.local_rank == 0 ? LogLevel::info : LogLevel::debug);
  options.turn = share.turn;
  options.sharers = share.sharers;
  options.threads = settings.tcp_threads > 0 ? settings.tcp_threads : threads_for(options, place.cores);

  // UCX aborts if it runs out of descriptors or address space, or cannot start its thread.
  constexpr int kDescriptors = 24;  // for UCX itself, and as many for the first connections
  constexpr size_t kAddressSpace = 128 * kMiB;
  require_threads(1);
  require_address_space(kAddressSpace, "for the network");
  require_descriptors(kDescriptors, "for the network");
  std::unique_ptr<NetworkLinks> network = NetworkLinks::open(options);
  require_descriptors(kDescriptors + HostDomain::descriptors_for(static_cast<int>(place.local_cpus.size())),
                      "for connections");
  return network;
}

}  // namespace weft
