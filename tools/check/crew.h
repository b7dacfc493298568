// How rank 0 commands the others. A communicator would fail as a whole with its first dead link; this has one
// connection to each rank, apart from the rails under test, and loses only the ranks that fall silent.
#pragma once

#include <deque>
#include <map>

#include "tools/check/probe/worker.h"

namespace weft::checking {

class Crew {
 public:
  // By rank. Rank 0 has them all, and an order brings those of its tasks' peers.
  using Addresses = std::map<int, std::string>;

  // `links` is null in a job of one rank.
  Crew(std::unique_ptr<NetworkLinks> links, int size, Worker& worker, std::shared_ptr<Addresses> addresses);

  // On rank 0: a RunRound, and at the end the word to leave.
  std::vector<Outcome> run(const std::vector<Task>& tasks);
  void dismiss();

  // On the others: works until it is dismissed. Throws if rank 0 is lost, or says nothing for `patience`.
  void serve(Seconds patience);

 private:
  struct Contact {
    std::deque<std::string> outbox;  // pieces
    std::string partial;
    std::string end;  // what was seen of it; empty while it lives
  };

  void send(int rank, std::string_view message);
  std::optional<std::string> receive(int rank);
  void pump(std::chrono::microseconds nap);
  void collect(std::map<int, std::vector<size_t>> awaited, std::vector<Outcome>& outcomes);
  std::string work_on(const std::string& order);

  std::unique_ptr<NetworkLinks> links_;
  int size_;
  Worker& worker_;
  std::shared_ptr<Addresses> addresses_;
  std::map<int, Contact> contacts_;
  uint32_t round_ = 0;
};

}  // namespace weft::checking
