// The communicators that a job has along some dimensions of its mesh, all making the same call at once.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "collectives/planner.h"
#include "tools/plan/job.h"

namespace weft::tools {

// A running communicator knows its own hosts, but neither its siblings nor the switches. So it chooses on
// faster links than it may get, and each plan here is its own choice with the time on the slower ones.
struct Group {
  // Also for send-recv.
  Plan choose(const Collective& call) const;
  // By rising time, with those on standby last.
  std::vector<Plan> candidates(const Collective& call) const;

  Team ranks;
  Tiers tiers;      // as if the job had no other ranks
  Planner planner;  // the running communicator's
  Planner loaded;   // on what the siblings and the uplinks leave it
};

class Groups {
 public:
  struct Slowest {
    const Group& group;
    bool are_alike = true;  // all take the same time
  };

  // `over` is from Mesh::group_name().
  Groups(const Job& job, std::string over);

  const Job& job() const { return job_; }
  const std::string& over() const { return over_; }
  int count() const { return count_; }
  int ranks_in_each() const { return job_.ranks() / count_; }

  Slowest slowest(const std::function<double(const Group&)>& time_of) const;
  Slowest slowest(const Collective& call) const;

 private:
  const Job& job_;
  std::string over_;
  int count_ = 0;
  std::vector<Group> kinds_;  // the first group of each that is placed differently
};

}  // namespace weft::tools
