#pragma once

#include <map>
#include <optional>

#include "control/finding.h"
#include "launcher/job_state.h"

namespace weft::launcher {

using control::Cause;
using control::Finding;
using control::Wait;

// A communicator.
struct Group {
  std::string name;
  int size = 0;
  std::map<int, Member> members;   // by rank
  std::optional<Finding> failure;  // it waits for nothing once it has one
  bool is_superseded = false;      // by a shrink or a restore, so its failure explains nothing later
  // What a process has seen of its connection to a rank as that broke.
  std::map<std::pair<int, int>, std::string> breaks;
};

struct JobView {
  JobView() = default;
  explicit JobView(const JobRecord& record) {
    for (const Process& process : record.processes) processes[process.id] = process;
    for (const Member& member : record.members) update(member);
    for (const NicUsage& nic : record.nics) nics[{nic.host, nic.name}] = nic;
  }

  void update(Member member) {
    processes[member.process].id = member.process;
    Group& group = groups[member.communicator];
    group.size = member.size;
    if (group.name.empty()) group.name = member.name;
    const int rank = member.rank;
    group.members[rank] = std::move(member);
  }

  const Process& process_of(const Member& member) const { return processes.at(member.process); }

  std::map<int, Process> processes;
  std::map<uint64_t, Group> groups;
  std::map<std::pair<std::string, std::string>, NicUsage> nics;  // by host and name
};

}  // namespace weft::launcher
