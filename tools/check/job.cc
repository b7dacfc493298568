#include "tools/check/job.h"

#include "support/text.h"
#include "tools/check/find_layout.h"
#include "tools/check/packing.h"
#include "tools/topo/live.h"
#include "topology/host_list.h"
#include "topology/live/processors.h"
#include "topology/merge.h"
#include "topology/notation.h"

namespace weft::checking {
namespace {

constexpr Seconds kTcpPatience{3};
constexpr Seconds kRdmaPatience{8};

// A rank's part in one rail.
struct Duty {
  int rank;
  int rail;
  int streams;
  bool rdma;
};

// Off RDMA, which is under test, unless the user's settings leave nothing else.
std::unique_ptr<NetworkLinks> open_control(int rank) {
  try {
    return NetworkLinks::open({.rank = rank, .allow_rdma = false});
  } catch (const Failure&) {
    return NetworkLinks::open({.rank = rank});
  }
}

// A rank's card has, for each of its rails and for the control links, a name and the streams' addresses or a
// fault.
using Addresses = std::map<std::string, std::vector<std::string>>;
constexpr const char* kControl = "control";

Addresses read_addresses(const std::string& card) {
  Addresses addresses;
  const std::vector<std::string> parts = unpack(card);
  for (size_t at = 0; at + 1 < parts.size(); at += 2) addresses[parts[at]] = unpack(parts[at + 1]);
  return addresses;
}

std::string fault_key(int rail) { return fmt::format("fault {}", rail); }

}  // namespace

std::optional<std::string> from_rank_zero(Bootstrap& bootstrap, const std::function<std::string()>& step) {
  std::vector<std::string> result;
  std::exception_ptr failure;
  try {
    if (bootstrap.rank() == 0) result = {step()};
  } catch (...) {
    failure = std::current_exception();
  }
  result = unpack(bootstrap.exchange(pack(result), process_settings().timeout).front());
  if (failure) std::rethrow_exception(failure);
  return result.empty() ? std::nullopt : std::optional(result.front());
}

Job::Job(Bootstrap& bootstrap, const JobOptions& options) : bootstrap_(bootstrap) {
  open_links(share_out(options));
}

std::vector<std::string> Job::exchange(const std::vector<std::string>& parts) {
  return bootstrap_.exchange(pack(parts), process_settings().timeout);
}

// Returns every rank's duties, each followed by its device.
std::vector<std::string> Job::share_out(const JobOptions& options) {
  tools::ClusterView view = tools::discover_cluster(bootstrap_, options.find_switches);
  const VisibleGpus gpus = options.use_gpus ? find_gpus() : VisibleGpus{};
  const std::vector<std::string> cards = exchange({WEFT_VERSION, to_bytes(view.leader), view.host_name,
                                                   to_bytes(static_cast<int>(bound_cpus().size())),
                                                   pack(gpus.bus_ids), gpus.fault, gpus.nccl_fault});
  const std::optional<std::string> plan = from_rank_zero(bootstrap_, [&] {
    const Topology& found =
        topology.emplace(options.described ? Topology(merge({view.topology->inventory(), *options.described}))
                                           : std::move(*view.topology));
    std::vector<RankFacts> ranks;
    std::map<std::string, std::vector<std::string>> hosts_by_note;
    for (const std::string& card : cards) {
      const std::vector<std::string> parts = unpack(card);
      if (parts.at(0) != WEFT_VERSION)
        fail(ErrorCode::mismatch, "rank {} runs Weft {}, and rank 0 {}", ranks.size(), printable(parts[0]),
             WEFT_VERSION);
      RankFacts& rank = ranks.emplace_back(RankFacts{from_bytes<int>(parts.at(1)), parts.at(2),
                                                     from_bytes<int>(parts.at(3)), unpack(parts.at(4)),
                                                     parts.at(6).empty()});
      for (std::string& bus_id : rank.gpu_bus_ids) bus_id = normal_bus_id(bus_id);
      if (rank.leader != std::ssize(ranks) - 1) continue;
      if (!parts[5].empty() && found.hardware(find_host(found, rank.host_name).value_or(0)).gpu_count() > 0)
        hosts_by_note["the GPUs were not tested: " + parts[5]].push_back(rank.host_name);
      if (!rank.has_nccl) hosts_by_note["NCCL was not tested: " + parts[6]].push_back(rank.host_name);
    }
    for (const auto& [note, hosts] : hosts_by_note)
      notes.push_back(fmt::format("{}: {}", brief_host_list(hosts), note));
    layout = find_layout(found, ranks, options.streams);

    std::vector<std::string> duties;
    for (int number = 0; number < layout.rail_count(); ++number) {
      const Rail& rail = layout.rails[number];
      for (const Rail::End& end : rail.ends) {
        if (!rail.from_gpu && end.fault.empty())
          duties.insert(duties.end(),
                        {to_bytes(Duty{end.rank, number, rail.streams, rail.rdma}), end.device});
      }
    }
    return pack(duties);
  });
  if (!plan) fail(ErrorCode::peer_lost, "rank 0 could not plan the check");
  return unpack(*plan);
}

void Job::open_links(const std::vector<std::string>& duties) {
  const int rank = bootstrap_.rank();
  std::unique_ptr<NetworkLinks> control = bootstrap_.size() > 1 ? open_control(rank) : nullptr;
  std::vector<std::string> card{kControl, pack({control ? control->address() : ""})};
  const auto cards = std::make_shared<std::vector<std::string>>();
  const auto introduce = [&](NetworkLinks& links, const std::string& key, size_t stream) {
    links.set_peers([=](int peer) { return read_addresses(cards->at(peer)).at(key).at(stream); });
  };
  if (control) introduce(*control, kControl, 0);
  for (size_t at = 0; at < duties.size(); at += 2) {
    const auto duty = from_bytes<Duty>(duties[at]);
    if (duty.rank != rank) continue;
    std::vector<std::string> addresses;
    try {
      while (std::ssize(addresses) < duty.streams) {
        std::unique_ptr<NetworkLinks> links =
            NetworkLinks::open({.rank = rank, .only_device = duties[at + 1]});
        introduce(*links, std::to_string(duty.rail), addresses.size());
        addresses.push_back(links->address());
        worker_.add_wire(duty.rail, Wire(std::move(links), duty.rdma ? kRdmaPatience : kTcpPatience));
      }
      card.insert(card.end(), {std::to_string(duty.rail), pack(addresses)});
    } catch (const Failure& failure) {
      card.insert(card.end(), {fault_key(duty.rail), pack({failure.what()})});
    }
  }
  *cards = exchange(card);
  crew_ = std::make_unique<Crew>(std::move(control), bootstrap_.size(), worker_);

  for (int rail = 0; rail < layout.rail_count(); ++rail) {
    for (Rail::End& end : layout.rails[rail].ends) {
      if (layout.rails[rail].from_gpu) break;
      Addresses addresses = read_addresses(cards->at(end.rank));
      if (addresses.contains(fault_key(rail))) end.fault = printable(addresses[fault_key(rail)].front());
    }
  }
}

}  // namespace weft::checking
