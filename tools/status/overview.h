// What a job's record says of its speed, for every way of showing it.
#pragma once

#include "launcher/verdict/lateness.h"
#include "launcher/verdict/slow_links.h"

namespace weft::tools {

struct GroupUsage {
  uint64_t id = 0;
  // A collective counts once, and transfers for each rank. The most time first.
  std::vector<launcher::Usage> usage;
  // The share of the last seconds that its ranks have spent in its calls, on average.
  std::optional<double> waiting;
};

// Each list has the worst first.
struct Overview {
  explicit Overview(const launcher::JobRecord& record);
  Overview(const Overview&) = delete;
  Overview& operator=(const Overview&) = delete;

  const launcher::Process& process_of(const launcher::Lateness& late) const {
    return job.process_of(job.groups.at(late.communicator).members.at(late.rank));
  }
  bool is_slow(const launcher::NicUsage& nic) const;
  std::string describe(const launcher::Lateness& late) const;

  const launcher::JobView job;
  std::vector<launcher::Lateness> late_ranks;
  std::vector<launcher::SlowLink> slow_links;
  std::vector<GroupUsage> groups;
  std::vector<const launcher::NicUsage*> nics;
};

std::string describe(const launcher::SlowLink& link);
// "all_reduce by ring", "CUDA all_reduce by packets"
std::string describe(const launcher::Usage& usage);
// From bytes a second. NICs are rated in bits, and collectives in bytes.
std::string in_gbit(double rate);
std::string in_gbyte(double rate);

}  // namespace weft::tools
