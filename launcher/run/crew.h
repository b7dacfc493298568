#pragma once

#include <map>

#include "launcher/run/job.h"
#include "launcher/wire/streams.h"

namespace weft::launcher {

// The launcher's view of its supervisors: it gathers them, numbers their ranks and gives them their orders.
class Crew {
 public:
  Crew(Hub& hub, const JobOptions& options) : hub_(hub), options_(options), hosts_(options.hosts) {}

  // Throws if no such host is awaited.
  void greet(int stream, const Hello& hello);
  // The hosts that have not said hello.
  std::vector<std::string> absent() const;
  bool is_complete() const { return arrivals_.size() == hosts_.size(); }
  // Null for a stream that is not a supervisor's.
  const std::string* host_of(int stream) const;
  size_t ranks_on(const std::string& host) const;

  // `common` has what is the same for every host.
  void start(Start common);
  void signal(int number) const;

 private:
  struct Arrival {
    int stream = 0;
    int free_port = 0;
  };

  Hub& hub_;
  const JobOptions& options_;
  std::vector<JobHost> hosts_;
  std::map<std::string, Arrival> arrivals_;
  std::map<int, std::string> host_of_;
};

}  // namespace weft::launcher
