#pragma once

#include <map>

#include "launcher/run/job.h"
#include "launcher/wire/streams.h"

namespace weft::launcher {

// The launcher's view of its supervisors: it gathers them, numbers their ranks and gives them their orders.
class Crew {
 public:
  Crew(Hub& hub, const JobOptions& options) : hub_(hub), options_(options), seats_(options.hosts) {}

  // Throws if no such host is awaited.
  void greet(int stream, const Hello& hello);
  // The hosts that have not said hello.
  std::vector<std::string> absent() const;
  bool is_complete() const { return arrivals_.size() == seats_.size(); }

  // A seat is a host's share of the ranks. Once they have started, it keeps its place, though its host may
  // change.
  const std::vector<JobHost>& seats() const { return seats_; }
  size_t seat_of_rank(int rank) const;
  // Unset for a stream that is not a supervisor's.
  std::optional<size_t> seat_of_stream(int stream) const;
  // Unset while it has no supervisor.
  std::optional<int> stream_of(size_t seat) const;
  std::optional<int> stream_on(const std::string& host) const;

  // `common` has what is the same for every host.
  void start(Start common);
  void note_loss(int stream);
  // Gives the seat to the supervisor of another host, or to a new one of its own.
  void reseat(size_t seat, const std::string& host, int stream);
  void tell_all(const Downward& message) const;

 private:
  void give_orders(size_t seat, bool replaces);

  Hub& hub_;
  const JobOptions& options_;
  std::vector<JobHost> seats_;
  std::map<std::string, int> arrivals_;  // streams, by host
  std::map<std::string, int> free_ports_;
  std::map<int, size_t> seat_of_stream_;
  std::vector<int> first_ranks_;  // by seat, and then the number of ranks
  Start common_;
  int master_port_ = 0;
};

}  // namespace weft::launcher
