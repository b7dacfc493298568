// Sends and receives on host memory, each of which takes its turn on the link to its peer.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "runtime/call/call_label.h"
#include "runtime/host/transfer_cursor.h"
#include "runtime/progress/engine.h"

namespace weft::host {

class Exchange;

// What a communicator's exchanges share.
struct TransferDesk {
  struct Ticket;
  // The unfinished sends to one peer, or receives from it, in the order in which they were started.
  struct Line {
    Ticket* first = nullptr;
    Ticket* last = nullptr;
    uint64_t started = 0;
    bool is_abandoned = false;
  };
  struct Peer {
    std::array<Line, 2> lines;  // by Transfer::sends
    uint64_t moves = 0;
  };
  struct Ticket {
    TransferCursor cursor;
    Exchange& owner;
    Peer& peer;
    Line& line;
    Ticket* next = nullptr;
    uint64_t record = 0;  // once it is first
  };

  const Roster& roster;
  PeerLinks& links;
  HangDetector& detector;
  Engine& engine;
  control::ShownCalls& records;
  control::Tallies& tallies;
  std::unordered_map<int, Peer> peers;
};

// Sends and receives that are all under way at once.
class Exchange : public TransferOperation {
 public:
  Exchange(TransferDesk& desk, std::vector<Transfer> transfers)
      : desk_(desk), label_(call_label()), unstarted_(std::move(transfers)) {}

  Progress advance() override;
  void examine(Deadline& stall) override;
  void abandon() noexcept override;
  bool is_queued() const override { return first_in_line_.empty(); }
  void end_wait() override;
  bool examine_at_shutdown(Deadline& stall) override;

 private:
  using Ticket = TransferDesk::Ticket;

  void line_up();
  void give_turn(Ticket& ticket);
  void record(Ticket& ticket) const;
  void examine(Ticket& first, Deadline& stall) const;

  TransferDesk& desk_;
  std::string label_;
  std::vector<Transfer> unstarted_;
  std::vector<Ticket> tickets_;
  std::vector<Ticket*> first_in_line_;
  std::vector<Ticket*> last_in_line_;  // of this exchange's, in each line that it has joined
  size_t unfinished_ = 0;
  uint64_t moves_seen_ = 0;
};

}  // namespace weft::host
