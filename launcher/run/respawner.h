// Starts replacements for `weft run --respawn`, and finds a host for the ranks of one that is lost.
#pragma once

#include <deque>

#include "launcher/coordinator/judge.h"
#include "launcher/run/crew.h"
#include "launcher/run/starters.h"

namespace weft::launcher {

class Respawner {
 public:
  Respawner(Hub& hub, Crew& crew, Starters& starters, const JobOptions& options, Judge::Say say)
      : hub_(hub),
        crew_(crew),
        starters_(starters),
        options_(options),
        say_(std::move(say)),
        spares_(options.spares) {}

  // As Restores::Replacer.
  void replace(const Replace& order);

  // False unless that supervisor is awaited, in the place of a lost one.
  bool greet(int stream, const Hello& hello);
  // These come before the crew hears of it.
  void note_loss(int stream, bool is_unreachable);
  void note_end_of_starter(const Starters::End& end);
  // The host has had SIGTERM, so its ranks get that too, and no more are started there.
  void retire(int stream);
  // Its supervisor has given up. False unless it was standing in for a lost one: another host is then tried.
  bool pass_over_spare(int stream, const std::string& why);

 private:
  // For the ranks of a lost host.
  struct Search {
    std::deque<std::string> candidates;  // the first is being tried, once there is a deadline
    std::optional<Deadline> patience;
    std::string last_failure;
  };

  void pursue(size_t seat, Search& search);
  void pass_over(Search& search, std::string why);

  Hub& hub_;
  Crew& crew_;
  Starters& starters_;
  const JobOptions& options_;
  Judge::Say say_;
  std::vector<JobHost> spares_;
  std::set<std::pair<int, int>> granted_;       // ranks and generations
  std::map<size_t, Search> searches_;           // by seat
  std::map<int, std::pair<int, int>> ordered_;  // by rank: the generation, and the stream that it went to
  std::map<int, std::string> stand_ins_;        // by stream: why it has given up, if it has
  std::set<int> retiring_;                      // streams
};

}  // namespace weft::launcher
