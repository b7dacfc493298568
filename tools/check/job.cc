#include "tools/check/job.h"

#include "support/codec.h"
#include "support/random.h"
#include "support/text.h"
#include "tools/check/find_layout.h"
#include "tools/check/probe/pci.h"
#include "tools/topo/live.h"
#include "topology/discover/processors.h"
#include "topology/host_list.h"
#include "topology/model/notation.h"
#include "topology/read/merge.h"

namespace weft::checking {
namespace {

constexpr Seconds kTcpPatience{3};
constexpr Seconds kRdmaPatience{8};

// A rank's part in one rail.
struct Duty {
  int rail;
  int streams;
  bool rdma;
  std::string device;

  WEFT_FIELDS(Duty, rail, streams, rdma, device)
};

// What each rank tells rank 0.
struct Introduction {
  std::string version;
  int leader;
  std::string host_name;
  int cores;
  VisibleGpus gpus;
  std::optional<int> granted_gpus;

  WEFT_FIELDS(Introduction, version, leader, host_name, cores, gpus, granted_gpus)
};

// Off RDMA, which is under test, unless the user's settings leave nothing else.
std::unique_ptr<NetworkLinks> open_control(int rank) {
  try {
    return NetworkLinks::open({.rank = rank, .host = this_host_name(), .allow_rdma = false});
  } catch (const Failure&) {
    return NetworkLinks::open({.rank = rank, .host = this_host_name()});
  }
}

// A rank's, by rail.
struct Addresses {
  std::map<int, std::vector<std::string>> of_streams;
  std::map<int, std::string> faults;

  WEFT_FIELDS(Addresses, of_streams, faults)
};
constexpr int kControl = -1;

}  // namespace

std::optional<std::string> from_rank_zero(Bootstrap& bootstrap, const std::function<std::string()>& step) {
  std::optional<std::string> result;
  std::exception_ptr failure;
  try {
    if (bootstrap.rank() == 0) result = step();
  } catch (...) {
    failure = std::current_exception();
  }
  const std::string answer =
      bootstrap.exchange(encoded(result), process_settings().timeout,
                         [](const auto& entries) { return Bootstrap::Answers::to_all(entries.front()); });
  if (failure) std::rethrow_exception(failure);
  return decoded<std::optional<std::string>>(answer);
}

Job::Job(Bootstrap& bootstrap, const JobOptions& options) : bootstrap_(bootstrap) {
  open_links(share_out(options));
}

// Returns this rank's duties, encoded.
std::string Job::share_out(const JobOptions& options) {
  tools::ClusterView view = tools::discover_cluster(bootstrap_, options.find_switches);
  const VisibleGpus gpus = options.use_gpus ? find_gpus() : VisibleGpus{};
  const Introduction mine{WEFT_VERSION,   view.leader,
                          view.host_name, static_cast<int>(bound_cpus().size()),
                          gpus,           granted_gpus("/", std::getenv("CUDA_VISIBLE_DEVICES"))};
  std::exception_ptr failure;
  const auto plan = [&](const std::vector<std::string>& entries) {
    const Topology& found =
        topology.emplace(options.described ? Topology(merge({view.topology->inventory(), *options.described}))
                                           : std::move(*view.topology));
    std::vector<RankFacts> ranks;
    std::map<std::string, std::vector<std::string>> hosts_by_note;
    for (const std::string& entry : entries) {
      if (const auto version = decoded<std::string>(entry); version != WEFT_VERSION)
        fail(ErrorCode::mismatch, "rank {} runs Weft {}, and rank 0 {}", ranks.size(), printable(version),
             WEFT_VERSION);
      const auto its = decoded<Introduction>(entry);
      RankFacts& rank =
          ranks.emplace_back(RankFacts{its.leader,
                                       its.host_name,
                                       its.cores,
                                       its.gpus.bus_ids,
                                       its.gpus.nccl_fault.empty(),
                                       {its.granted_gpus && std::ssize(its.gpus.bus_ids) >= *its.granted_gpus,
                                        its.gpus.is_unsupported, its.gpus.fault},
                                       its.gpus.nccl_version});
      for (std::string& bus_id : rank.gpu_bus_ids) bus_id = normal_bus_id(bus_id);
      if (rank.leader != std::ssize(ranks) - 1) continue;
      if (!its.gpus.fault.empty() &&
          found.hardware(find_host(found, rank.host_name).value_or(0)).gpu_count() > 0)
        hosts_by_note["the GPUs were not tested: " + its.gpus.fault].push_back(rank.host_name);
      if (!rank.has_nccl)
        hosts_by_note["NCCL was not tested: " + its.gpus.nccl_fault].push_back(rank.host_name);
    }
    for (const auto& [note, hosts] : hosts_by_note)
      notes.push_back(fmt::format("{}: {}", brief_host_list(hosts), note));
    layout = find_layout(found, ranks, options.streams);
    layout.with_gpus = options.use_gpus;

    std::vector<std::vector<Duty>> duties(entries.size());
    for (int number = 0; number < layout.rail_count(); ++number) {
      const Rail& rail = layout.rails[number];
      for (const Rail::End& end : rail.ends) {
        if (!rail.from_gpu && end.fault.empty())
          duties[end.rank].push_back({number, rail.streams, rail.rdma, end.device});
      }
    }
    Bootstrap::Answers answers;
    for (const std::vector<Duty>& its : duties) {
      answers.text_of_rank.push_back(static_cast<int>(answers.texts.size()));
      answers.texts.push_back(encoded(its));
    }
    return answers;
  };
  std::string duties =
      bootstrap_.exchange(encoded(mine), process_settings().timeout, [&](const auto& entries) {
        try {
          return plan(entries);
        } catch (...) {
          failure = std::current_exception();
          return Bootstrap::Answers::to_all({});
        }
      });
  if (failure) std::rethrow_exception(failure);
  if (duties.empty()) fail(ErrorCode::peer_lost, "rank 0 could not plan the check");
  return duties;
}

// Only rank 0 gets all the addresses. The others get a peer's with the task that needs them.
void Job::open_links(const std::string& duties) {
  const int rank = bootstrap_.rank();
  std::unique_ptr<NetworkLinks> control = bootstrap_.size() > 1 ? open_control(rank) : nullptr;
  Addresses mine{{{kControl, {control ? control->address() : ""}}}};
  const auto all = std::make_shared<Crew::Addresses>();
  const std::string secret =
      from_rank_zero(bootstrap_, [] { return random_text(2); }).value_or("") + process_settings().token;
  const auto introduce = [&](NetworkLinks& links, int rail, size_t stream) {
    links.set_peers(
        secret, [=](int peer) { return decoded<Addresses>(all->at(peer)).of_streams.at(rail).at(stream); });
  };
  if (control) introduce(*control, kControl, 0);
  for (const Duty& duty : decoded<std::vector<Duty>>(duties)) {
    std::vector<std::string> addresses;
    try {
      while (std::ssize(addresses) < duty.streams) {
        // A checksum would hide the damage that the probes look for.
        std::unique_ptr<NetworkLinks> links = NetworkLinks::open({.rank = rank,
                                                                  .host = this_host_name(),
                                                                  .only_device = duty.device,
                                                                  .checksums = Checksums::off});
        introduce(*links, duty.rail, addresses.size());
        addresses.push_back(links->address());
        worker_.add_wire(duty.rail, Wire(std::move(links), duty.rdma ? kRdmaPatience : kTcpPatience));
      }
      mine.of_streams[duty.rail] = addresses;
    } catch (const Failure& failure) {
      mine.faults[duty.rail] = failure.what();
    }
  }
  (*all)[0] = bootstrap_.exchange(encoded(mine), process_settings().timeout, [&](const auto& entries) {
    for (int peer = 0; peer < std::ssize(entries); ++peer) (*all)[peer] = entries[peer];
    return Bootstrap::Answers::to_all(entries.front());
  });
  crew_ = std::make_unique<Crew>(std::move(control), bootstrap_.size(), worker_, all);

  for (int rail = 0; rail < layout.rail_count(); ++rail) {
    for (Rail::End& end : layout.rails[rail].ends) {
      if (layout.rails[rail].from_gpu) break;
      const std::map<int, std::string> faults = decoded<Addresses>(all->at(end.rank)).faults;
      if (faults.contains(rail)) end.fault = printable(faults.at(rail));
    }
  }
}

}  // namespace weft::checking
