// Decides when an agent without a connection is lost. That alone proves nothing, as only the management
// network may be down, so the ranks on other hosts are heard on the data path.
#pragma once

#include <set>

#include "launcher/coordinator/judge.h"
#include "launcher/wire/streams.h"

namespace weft::launcher {

class Outages {
 public:
  struct Limits {
    Seconds host_timeout;
    // For when no host answers and no data path joins them, so that the fault may as well be here.
    Seconds in_the_dark;
  };
  struct Loss {
    int agent;
    bool unreachable;  // else its process has ended
  };
  // What the job still has to wait for.
  enum class Hope {
    hosts_answer,
    no_host_answers,
    nobody_to_stay_for,  // a data path is no reason to wait any more
    job_is_ending,       // and hosts have only a few seconds to come back
    starter_has_ended,   // and a closed connection is a supervisor's end
  };

  Outages(const JobView& job, const Roster& roster, Limits limits, Judge::Say say)
      : job_(job), roster_(roster), limits_(limits), say_(std::move(say)) {}

  void begin(int agent, const std::string& host, const Outage& outage) { absent_[agent] = {host, outage}; }
  // It is back or, unless `returned`, has left or is given up.
  void end(int agent, bool returned);
  void hear(const control::Silence& silence);

  bool has(int agent) const { return absent_.contains(agent); }
  bool was_closed(int agent) const { return has(agent) && !absent_.at(agent).outage.began_in_silence; }
  size_t count() const { return absent_.size(); }
  // Those whose connections were closed.
  size_t count_closed() const;

  // Also warns of those that have been away for long.
  std::vector<Loss> review(Hope hope);

 private:
  struct Absence {
    std::string host;
    Outage outage;
    Seconds next_warning{5};
    bool was_named = false;
    Deadline grace{Seconds(0)};
  };

  // A host has left in good order, so the coordinator's own network worked then.
  struct Departure {
    Deadline since{kLongestTimeout};
    Deadline redials;
  };

  bool has_had_its_time(int agent, const Outage& outage, Hope hope) const;
  void warn_of_absences();
  // The agents of the processes that others have lately found silent, or whose connections have broken.
  std::set<int> agents_reported(bool broken) const;
  std::set<int> agents_with_a_data_path() const;
  bool shares_a_communicator(int agent) const;
  bool is_active(const Member& member) const;

  const JobView& job_;
  const Roster& roster_;
  Limits limits_;
  Judge::Say say_;
  std::map<int, Absence> absent_;
  // When this host's own network returns, the others redial one by one.
  Deadline redials_{Seconds(0)};
  std::optional<Departure> last_departure_;
  std::map<std::tuple<uint64_t, int, bool>, Deadline> reports_;  // by the fields of a Silence
};

}  // namespace weft::launcher
